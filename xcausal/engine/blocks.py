"""How to cut the cells into blocks: along the stored chunks, within memory, and enough of them.

The plan depends on the data and the method alone, so a job may resume on another cluster.
"""

import math
from collections.abc import Sequence

# One block's input and output. A worker holds a few at a time.
MAX_BLOCK_BYTES = 96 * 2**20
# Blocks are as many as this where each still outweighs its scheduling, so that workers stay busy
# when most blocks are ocean; and none takes so long that a killed job loses much.
_ENOUGH_BLOCKS = 128
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.5, 60.0
# Blocks are joined for writing up to this share of their size, and this much work.
_WRITE_SHARE, _WRITE_SECONDS = 1 / 6, 2.0

Chunks = tuple[tuple[int, ...], ...]


def cells_per_block(cells: int, cell_bytes: int, cell_seconds: float) -> int:
    seconds = min(max(cells * cell_seconds / _ENOUGH_BLOCKS, _SHORTEST_SECONDS), _LONGEST_SECONDS)
    return max(1, min(MAX_BLOCK_BYTES // cell_bytes, int(seconds / cell_seconds)))


def cells_per_write(cell_bytes: int, cell_seconds: float) -> int:
    """Each write has a fixed cost, so the small results of quick blocks are saved together."""
    by_size = int(_WRITE_SHARE * MAX_BLOCK_BYTES / cell_bytes)
    return min(by_size, int(_WRITE_SECONDS / cell_seconds)) if cell_seconds else by_size


def plan_chunks(shape: Sequence[int], stored: Sequence[int], most_cells: int) -> Chunks:
    """Even chunks of at most so many cells: whole multiples of the stored ones, or equal parts.

    Leading dimensions are cut first and joined last, which keeps blocks contiguous.
    """
    block = [min(size, chunk) for size, chunk in zip(shape, stored, strict=True)]
    for axis in range(len(block)):
        room = most_cells // math.prod(block[axis + 1 :])
        if room < block[axis]:
            block[axis] = _equal_part(block[axis], max(room, 1), block[axis] < shape[axis])
    for axis in reversed(range(len(block))):
        if block[axis] >= stored[axis]:
            block[axis] = min(block[axis] * max(most_cells // math.prod(block), 1), shape[axis])
    return tuple(
        (part,) * (size // part) + (size % part,) * (size % part > 0)
        for size, part in zip(shape, block, strict=True)
    )


def _equal_part(size: int, room: int, repeats: bool) -> int:
    """A part that fits the room; one that divides a repeating chunk never straddles two."""
    even = math.ceil(size / math.ceil(size / room))
    divisors = (part for part in range(room, room // 3, -1) if size % part == 0)
    return next(divisors, even) if repeats else even
