"""A line that explains the wait while numba compiles a kernel."""

import sys

from numba.core import event

_TEXT = "xcausal: compiling for first use, which can take half a minute. Later runs skip this."


class CompileNotice(event.Listener):
    """Speaks once. numba sends no compile event for code that it finds in its cache."""

    def __init__(self) -> None:
        self._given = False

    def on_start(self, started: event.Event) -> None:
        function = getattr(started.data["dispatcher"], "py_func", None)
        if not self._given and str(getattr(function, "__module__", "")).startswith("xcausal."):
            self._given = True
            print(_TEXT, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        """The result says as much."""


event.register("numba:compile", CompileNotice())
