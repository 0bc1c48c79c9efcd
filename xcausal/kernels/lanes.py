"""Several numbers in one register, for the loops that numba cannot vectorise well.

Lanes are four doubles or eight singles. Wide lanes, for passes over the record, are twice as many
where the processor has room for them. They are values, like floats, and mix with them in arithmetic
and comparisons. This file says what each operation means, in NumPy, which is what runs with the
compiler off. `instructions` says how it is compiled.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from xcausal.kernels import instructions
from xcausal.kernels.compiling import inlined

LANES, SINGLE_LANES = 4, 8
WIDE, SINGLE_WIDE = instructions.WIDE, 2 * instructions.WIDE
_CACHE_LINE = 64

Index = int | tuple[Any, int]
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
    """One number in every lane."""
    return _filled(value, LANES)


@instructions.spread_wide
def spread_wide(value: float | np.float32) -> Lanes:
    return _filled(value, WIDE)


def _filled(value: float | np.float32, doubles: int) -> Lanes:
    count, dtype = (2 * doubles, np.float32) if isinstance(value, np.float32) else (doubles, float)
    return np.array([value] * count, dtype).view(_Plain)


@instructions.load
def load(array: NDArray, index: Index) -> Lanes:
    """Neighbours along the last axis, which must be contiguous."""
    return _stretch(array, index, 8 * LANES // array.itemsize).copy().view(_Plain)


@instructions.load_wide
def load_wide(array: NDArray, index: Index) -> Lanes:
    return _stretch(array, index, 8 * WIDE // array.itemsize).copy().view(_Plain)


@instructions.load_where
def load_where(array: NDArray, index: Index, mask: Mask, otherwise: float) -> Lanes:
    """Wide lanes, of which only those in the mask need lie within the array.

    Some processors are slow at this, so it is for the last lanes of a pass.
    """
    values, chosen = spread_wide(otherwise), np.flatnonzero(mask)
    if chosen.size:
        values[chosen] = _stretch(array, index, chosen[-1] + 1)[chosen]
    return values


@instructions.store
def store(array: NDArray, index: Index, values: Lanes) -> None:
    _stretch(array, index, len(values))[:] = values


def _stretch(array: NDArray, index: Index, count: int) -> NDArray:
    if isinstance(index, tuple):
        array, index = array[index[0]], index[1] if index[0] >= 0 else -1
    if index < 0 or index + count > len(array):
        raise IndexError("Lanes must lie within their array.")
    return array[index : index + count]


@instructions.prefetch
def prefetch(array: NDArray, index: Index) -> None:
    """Start to fetch an item that will be needed soon. It may lie outside the array."""


@instructions.where
def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.asarray(np.where(mask, chosen, otherwise)).view(_Plain)


@instructions.any_of
def any_of(mask: Mask) -> bool:
    return bool(mask.any())


@instructions.mask_of
def mask_of(bits: int | np.uint64) -> Mask:
    """For wide doubles, from the lowest bits."""
    return np.array([int(bits) >> lane & 1 for lane in range(WIDE)], bool)


@inlined
def first_lanes(count: int) -> Mask:
    """For wide doubles; ``count`` is from 0 to 63."""
    return mask_of((1 << count) - 1)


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
