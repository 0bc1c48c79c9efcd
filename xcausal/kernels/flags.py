"""The codes that kernels write and results describe."""

from enum import IntEnum

NO_DRIVER = -1


class Link(IntEnum):
    """What was found between a cause and an effect at one lag."""

    UNTESTED = -1
    NONE = 0
    DIRECTED = 1
    REVERSED = 2
    UNDIRECTED = 3
    CONFLICT = 4


class Status(IntEnum):
    """How the analysis of an effect went in one cell."""

    OK = 0
    PARTIAL = 1
    NO_DATA = 2
    TOO_FEW_SAMPLES = 3
    CONSTANT = 4
    PENDING = 5


class Prior(IntEnum):
    """What the user knows of a link."""

    FORBIDDEN = 0
    OPEN = 1
    REQUIRED = 2
