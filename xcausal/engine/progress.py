"""Running dask tasks under any scheduler, with a progress bar once it takes more than a moment."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from tqdm import tqdm

_DELAY_SECONDS = 2.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"


def active_client() -> Any:
    """The distributed Client that computes by default, if any."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "gather") else None


def run_tasks(
    graph: Mapping[Any, Any], keys: Sequence[Hashable], label: str, show: bool = True
) -> list[Any]:
    """Compute some keys of a graph on the default scheduler."""
    client = active_client()
    if client is None:
        return _run_locally(get_scheduler() or dask.threaded.get, graph, keys, label, show)
    from distributed import as_completed

    futures = client.get(graph, list(keys), sync=False)
    try:
        with _bar(len(keys), label, show) as bar:
            for future in as_completed(futures, loop=client.loop):
                if future.status != "finished":
                    future.result()
                bar.update()
        return client.gather(futures)
    finally:
        client.cancel(futures)


def run_in_threads(calls: Sequence[Callable[[], None]], label: str) -> None:
    """Run calls that share this process's memory, on as many threads as dask is set to use."""
    graph = {("part", k): (call,) for k, call in enumerate(calls)}
    serial = get_scheduler() is dask.get
    _run_locally(dask.get if serial else dask.threaded.get, graph, list(graph), label, True)


def _run_locally(
    get: Callable[..., Any],
    graph: Mapping[Any, Any],
    keys: Sequence[Hashable],
    label: str,
    show: bool,
) -> list[Any]:
    counted = set(keys)
    with _bar(len(keys), label, show) as bar:
        # Passed along rather than registered, so that runs in other threads do not see it.
        tick = Callback(posttask=lambda key, *_: bar.update(key in counted))
        return list(get(graph, list(keys), callbacks=[*Callback.active, tick._callback]))


def _bar(total: int, label: str, show: bool) -> tqdm:
    quiet = {} if show else {"disable": True}
    return tqdm(
        total=total, desc=label, delay=_DELAY_SECONDS, bar_format=_FORMAT, smoothing=0.05, **quiet
    )
