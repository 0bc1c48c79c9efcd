"""The decorators that own every compile option, and the array types of kernels.

Kernels never allocate: their workspaces are NamedTuples of arrays made in Python. That lets them
run without numba's reference counting, which would cost more than most tests do. They are serial
and release the GIL, since dask supplies the parallelism.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Columns = NDArray[np.uint32]  # unsigned, so that indexing skips the test for wrap-around
Codes = NDArray[np.int8]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk where that is possible."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # raised where no folder is writable
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """A function that kernels call. From Python it stays plain Python."""
    return _register(function, lambda first: function)


def as_written(function: Function) -> Function:
    """A routine whose loops are short or work on lanes, so that LLVM should leave them alone.

    ``optsize`` stops unrolling, and ``noimplicitfloat`` vectorising, which with AVX-512 turns even
    two steps into slow gathers. A caller would inherit that by inlining.
    """
    return _register(function, lambda first: function, "optsize", "noimplicitfloat", "noinline")


def inlined(function: Function) -> Function:
    """A routine that becomes part of each caller."""
    return _register(function, lambda first: function, "alwaysinline")


def by_class(function: Callable[..., Any]) -> Any:
    """An inlined routine with a version for each NamedTuple class of its first argument.

    Versions are added with ``.register``. Only those in use are compiled, and unlike functions
    passed as arguments they leave the caller cacheable.
    """
    generic = functools.singledispatch(function)
    return _register(generic, lambda first: generic.dispatch(first.instance_class), "alwaysinline")


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilesByKey(self.cache_path, self._impl.filename_base, _SOURCES)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a compile, not the run
            super().save_overload(sig, data)


class _FilesByKey(IndexDataCacheFile):
    """Each version of a kernel in a file named after all that it depends on, with no index.

    numba numbers its files, so processes that compile at once can leave one version's code under
    another's entry, which gives wrong results. Its own stamp misses edits to other files.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_of(key), data)

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_data(self._name_of(key))

    def _name_of(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, self._version)).encode()).digest()
        return self._data_name(int.from_bytes(digest[:8]))


def _register(function: Function, version_for: Callable[[Any], Any], *attributes: str) -> Function:
    """Let compiled code call a Python function.

    numba's ``register_jitable`` does the same, but optimises a callee again within every caller
    up the chain, which more than doubles the wait for a first result.
    """
    parameters = inspect.signature(function)

    def translated(args: Any) -> Any:
        plain = tuple(types.unliteral(arg) for arg in args)
        return _translate(version_for(plain[0]), plain, attributes)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            ordered = parameters.bind(*args, **kws).args
            return translated(ordered).signature.replace(pysig=parameters)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        callee = translated(signature.args)
        context.add_linking_libs([callee.library])
        _keep_routines_private(context.active_code_library)
        return context.call_internal(builder, callee.fndesc, signature, args)

    return function


def _keep_routines_private(library: Any) -> None:
    """Tell LLVM that a kernel's routines have no other callers, so that it may drop the words of
    their arguments that go unused. An array is seven or more, of which loops need two.
    """

    def optimise() -> None:
        for function in library._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        type(library)._optimize_final_module(library)

    vars(library).setdefault("_optimize_final_module", optimise)


@functools.cache
def _translate(function: Any, args: tuple[Any, ...], attributes: tuple[str, ...]) -> Any:
    """A function as LLVM code, to be optimised and assembled only as part of a kernel."""
    target: Any = cpu_target
    flags: Any = compiler.Flags()
    options = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True}
    target.options.parse_as_flags(flags, options)
    flags.no_compile = True
    library = target.target_context.codegen().create_library(function.__name__)
    add_module = library.add_ir_module

    def add_marked_module(module: Any) -> None:
        for defined in module.functions:
            for attribute in attributes if defined.blocks else ():
                defined.attributes.add(attribute)
        add_module(module)

    library.add_ir_module = add_marked_module
    library._optimize_final_module = lambda: None
    library._finalize_final_module = lambda: setattr(library, "_finalized", True)
    return compiler.compile_extra(
        target.typing_context, target.target_context, function, args, None, flags, {}, library
    )
