"""The line that announces compiling."""

import numba
import pytest
from numba.core import event

from xcausal.engine.notice import CompileNotice


def double(x):
    return 2 * x


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing compiles")
def test_only_the_first_real_compile_of_a_kernel_is_announced(capsys, monkeypatch, tmp_path):
    registered = event._registered["numba:compile"]
    assert sum(isinstance(listener, CompileNotice) for listener in registered) == 1
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def lines(*arguments):
        monkeypatch.setitem(event._registered, "numba:compile", [CompileNotice()])
        compiled = numba.njit(cache=True)(double)
        for argument in arguments:
            compiled(argument)
        return capsys.readouterr().err.splitlines()

    assert lines(1j) == []
    monkeypatch.setattr(double, "__module__", "xcausal.kernels.flags")
    (line,) = lines(1, 1.0)
    assert line.startswith("xcausal: compiling")
    assert lines(1, 1.0) == []
