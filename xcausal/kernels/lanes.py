"""Several numbers in one register, for the loops that numba cannot vectorise well.

Lanes are four doubles or eight singles. They are values, like floats, and mix with them in
arithmetic and comparisons. This file says what each operation means, in NumPy, which is what runs
with the compiler off. `instructions` says how it is compiled.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from xcausal.kernels import instructions
from xcausal.kernels.compiling import inlined

LANES, SINGLE_LANES = 4, 8
_BYTES, _CACHE_LINE = 32, 64

Lanes = Any
Mask = Any  # what comparing lanes gives; it takes & and |


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray:
    """Zeros that begin on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


@inlined
def round_up(count: int, multiple: int) -> int:
    """``multiple`` is a power of two."""
    return (count + multiple - 1) & -multiple


class _Plain(np.ndarray):
    """Never changed in place, and silent about dividing lanes that will be set aside."""

    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__
    __truediv__: Any = np.errstate(all="ignore")(np.ndarray.__truediv__)
    __rtruediv__: Any = np.errstate(all="ignore")(np.ndarray.__rtruediv__)


@instructions.lanes
def lanes(a: Any, b: Any, c: Any, d: Any) -> Lanes:
    return np.array([a, b, c, d], np.float64).view(_Plain)


@instructions.spread
def spread(value: float | np.float32) -> Lanes:
    """One number in every lane: eight lanes for a single."""
    count, dtype = (SINGLE_LANES, np.float32) if isinstance(value, np.float32) else (LANES, float)
    return np.array([value] * count, dtype).view(_Plain)


@instructions.load
def load(array: NDArray, index: int | tuple[int, int]) -> Lanes:
    """Neighbours along the last axis, which must be contiguous."""
    return _stretch(array, index).copy().view(_Plain)


@instructions.store
def store(array: NDArray, index: int | tuple[int, int], values: Lanes) -> None:
    _stretch(array, index)[:] = values


def _stretch(array: NDArray, index: int | tuple[int, int]) -> NDArray:
    if isinstance(index, tuple):
        array, index = array[index[0]], index[1] if index[0] >= 0 else -1
    stop = index + _BYTES // array.itemsize
    if index < 0 or stop > len(array):
        raise IndexError("Lanes must lie within their array.")
    return array[index:stop]


@instructions.prefetch
def prefetch(array: NDArray, index: int | tuple[int, int]) -> None:
    """Start to fetch an item that will be needed soon. It may lie outside the array."""


@instructions.where
def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.asarray(np.where(mask, chosen, otherwise)).view(_Plain)


@instructions.any_of
def any_of(mask: Mask) -> bool:
    return bool(mask.any())


@instructions.root
def root(values: Lanes) -> Lanes:
    with np.errstate(invalid="ignore"):
        return np.sqrt(values)


@instructions.total
def total(values: Lanes) -> float:
    return float(values.sum())


@instructions.totals
def totals(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """The total of each, as doubles, and faster than one by one."""
    return lanes(total(a), total(b), total(c), total(d))


@instructions.lowest_bit
def lowest_bit(word: np.uint64) -> int:
    """The place of the lowest bit that is set; anything where there is none."""
    return (int(word) & -int(word)).bit_length() - 1


@instructions.without_lowest_bit
def without_lowest_bit(word: np.uint64) -> np.uint64:
    return np.uint64(int(word) & (int(word) - 1))


@instructions.bit_count
def bit_count(word: np.uint64) -> int:
    return int(word).bit_count()
