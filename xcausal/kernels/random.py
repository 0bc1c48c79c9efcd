"""Seeded random numbers that need no allocation and are the same compiled or not.

Every cell restarts its stream from the run's seed, so results never depend on chunks or workers.
"""

import numpy as np

from xcausal.kernels.compiling import Ints, inlined, routine

# L'Ecuyer's MRG32k3a, whose products fit in 64-bit integers without wrapping.
_M1, _M2 = 4294967087, 4294944443


def new_stream() -> Ints:
    return np.ones(6, np.int64)


@routine
def restart(stream: Ints, seed: int) -> None:
    """Start the stream of a non-negative seed."""
    mixed = seed % 2147483647
    for k in range(6):
        # Squaring keeps the streams of neighbouring seeds from being related linearly.
        mixed = (mixed * mixed + 48271 * mixed + 1234567 + k + (seed >> 31)) % 2147483647
        stream[k] = 1 + (mixed + seed % 65521) % 2147483647
    for _ in range(8):
        random_share(stream)


@inlined
def random_share(stream: Ints) -> float:
    """Uniform from 0 up to 1."""
    first = (1403580 * stream[1] - 810728 * stream[0]) % _M1
    second = (527612 * stream[5] - 1370589 * stream[3]) % _M2
    stream[0], stream[1], stream[2] = stream[1], stream[2], first
    stream[3], stream[4], stream[5] = stream[4], stream[5], second
    difference = first - second
    return (difference + _M1 if difference < 0 else difference) * (1.0 / _M1)


@inlined
def random_below(stream: Ints, count: int) -> int:
    return int(random_share(stream) * count)


@routine
def shuffle(stream: Ints, values: Ints) -> None:
    for k in range(len(values) - 1, 0, -1):
        other = random_below(stream, k + 1)
        values[k], values[other] = values[other], values[k]
