"""Datasets and arrays that refuse ``.sel(method="ccf")``, which xarray would silently ignore.

xarray takes ``method`` for its way of matching labels, and offers no hook but a subclass. The call
is refused rather than obeyed because a reopened file is a plain Dataset again, where only the
dictionary works.
"""

from typing import Any

import xarray as xr

_MATCHING = (None, "nearest", "pad", "ffill", "backfill", "bfill")


def _guarded_sel(self: Any, indexers: Any = None, method: Any = None, *args: Any, **kw: Any) -> Any:
    if not isinstance(method, str | None) or method not in _MATCHING:
        raise ValueError(
            f"xarray takes method={method!r} for its own argument. Select a method of a comparison "
            f"with a dictionary: .sel({{'method': {method!r}}})."
        )
    return plain(self).sel(indexers, method, *args, **kw).pipe(guarded)


class ComparedArray(xr.DataArray):
    """A variable of a comparison."""

    __slots__ = ()
    sel = _guarded_sel


class Comparison(xr.Dataset):
    """A Dataset with a ``method`` dimension."""

    __slots__ = ()
    sel = _guarded_sel

    def __getitem__(self, key: Any) -> Any:
        return guarded(super().__getitem__(key))


def guarded(data: Any) -> Any:
    """The same data, guarded if it has a ``method`` dimension."""
    if "method" not in data.dims:
        return plain(data)
    return _as(data, Comparison if isinstance(data, xr.Dataset) else ComparedArray)


def plain(data: Any) -> Any:
    """The same data in xarray's own class."""
    return _as(data, xr.Dataset if isinstance(data, xr.Dataset) else xr.DataArray)


def _as(data: Any, kind: type) -> Any:
    if type(data) is not kind:
        data = data.copy(deep=False)
        data.__class__ = kind
    return data
