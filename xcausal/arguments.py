"""Checks of plain arguments, with errors that name the argument and what would work."""

import difflib
from collections.abc import Collection, Hashable, Iterable
from numbers import Integral, Real

import numpy as np


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote items for a message, cutting a long list short."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: object, known: Iterable[Hashable]) -> str:
    """A sentence offering the known word nearest to a misspelt one, or nothing."""
    spellings = {str(name).lower(): str(name) for name in known}
    close = difflib.get_close_matches(str(word).lower(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def check_choice(name: str, value: object, choices: Collection[Hashable]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(
            f"{name}={value!r} is not one of {listing(choices)}.{suggestion(value, choices)}"
        )


def check_names(name: str, value: object, variables: Collection[str]) -> list[str]:
    """Return None, one name or several as a list of the run's variables, or refuse."""
    given = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(given, Iterable):
        raise TypeError(f"{name}={value!r} must be a variable's name or a list of names.")
    names = list(given)
    for each in names:
        if not isinstance(each, str) or each not in variables:
            raise ValueError(
                f"{name}: {each!r} is not among the run's variables, {listing(variables)}."
                + suggestion(each, variables)
            )
    return list(dict.fromkeys(names))


def check_flag(name: str, value: object) -> bool:
    """Return True or False, or refuse."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={value!r} must be True or False.")
    return bool(value)


def check_count(name: str, value: object, least: int = 0) -> int:
    """Return a whole number of at least ``least``, or refuse."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name}={value!r} must be a whole number, such as {max(least, 3)}.")
    if int(value) < least:
        raise ValueError(f"{name}={value} must be at least {least}.")
    return int(value)


def check_level(name: str, value: object, example: float = 0.05) -> float:
    """Return a probability strictly between 0 and 1, or refuse."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} must be a number between 0 and 1, such as {example}.")
    if not 0 < float(value) < 1:
        raise ValueError(f"{name}={value} must lie between 0 and 1, such as {example}.")
    return float(value)
