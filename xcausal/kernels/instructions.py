"""The LLVM instructions behind `lanes`. LLVM maps them to the vectors of any processor."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from xcausal.kernels.compiling import Function

_INDEX = ir.IntType(32)
# Products may fuse with sums, which stay in the order written.
_FLAGS = ("contract", "nsz")
_TARGET: Any = cpu_target.target_context.codegen()
# Doubles in the widest register of the processor that numba compiles for, and at least four.
WIDE = 8 if "+avx512f" in _TARGET.magic_tuple()[2].split(",") else 4


class _Vector(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{count} lanes of {element}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _vector_of(number: Any, doubles: int = 4) -> _Vector:
    """Of the size of so many doubles."""
    if number == types.float32:
        return _Vector(types.float32, 2 * doubles)
    return _Vector(types.float64, doubles)


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), None)


_DOUBLES = _vector_of(types.float64)


class _Call:
    """One use of an operation, as it is being compiled."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.args = context, builder, args
        self.kinds, self.result = signature.args, signature.return_type

    def cast(self, k: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.args[k], self.kinds[k], kind)

    def vector(self, k: int, kind: _Vector) -> Any:
        """An argument, spread over the lanes if it is a plain number."""
        if isinstance(self.kinds[k], _Vector):
            return self.args[k]
        empty = self.context.get_value_type(kind)(ir.Undefined)
        first = self.builder.insert_element(empty, self.cast(k, kind.element), _INDEX(0))
        return self.pick(first, first, [0] * kind.count)

    def pick(self, a: Any, b: Any, places: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(places))(list(places)))

    def halved(self, sums: Any, least: int) -> Any:
        """One half of the lanes added to the other, until so many are left."""
        while (count := sums.type.count // 2) >= least:
            halves = (self.pick(sums, sums, range(first, first + count)) for first in (0, count))
            sums = self.builder.fadd(*halves, flags=_FLAGS)
        return sums

    def address(self) -> Any:
        """Of the item that the first two arguments, an array and an index, name."""
        context, builder, array_type = self.context, self.builder, self.kinds[0]
        index_type: Any = self.kinds[1]
        index = [(self.args[1], index_type)]
        if hasattr(index_type, "types"):
            index = list(zip(cgutils.unpack_tuple(builder, self.args[1]), index_type, strict=True))
        places = [context.cast(builder, value, kind, types.intp) for value, kind in index]
        array = context.make_array(array_type)(context, builder, self.args[0])
        return cgutils.get_item_pointer(context, builder, array_type, array, places)

    def lanes_address(self, kind: _Vector) -> Any:
        return self.builder.bitcast(self.address(), self.context.get_value_type(kind).as_pointer())

    def intrinsic(self, name: str) -> Any:
        vector, kind = self.args[0], self.kinds[0]
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(vector.type, [vector.type]),
            f"llvm.{name}.v{kind.count}f{kind.element.bitwidth}",
        )
        return self.builder.call(function, [vector])


def _define(function: Any, typer: Any, emit: Callable[[_Call], Any], *patterns: Any) -> None:
    type_callable(function)(lambda context: typer)
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lambda *call: emit(_Call(*call)))


def _returns(typer: Any) -> Callable[[Callable[[_Call], Any]], Callable[[Function], Function]]:
    """Turn what emits an operation into a decorator for its plain version."""

    def compile_as(emit: Callable[[_Call], Any], function: Function) -> Function:
        _define(function, typer, emit)
        return function

    return lambda emit: functools.partial(compile_as, emit)


@_returns(lambda a, b, c, d: _DOUBLES)
def lanes(call: _Call) -> Any:
    # Singles are cheaper to widen together.
    narrow = all(kind == types.float32 for kind in call.kinds)
    element = types.float32 if narrow else types.float64
    vector = call.context.get_value_type(_Vector(element, 4))(ir.Undefined)
    for k in range(4):
        vector = call.builder.insert_element(vector, call.cast(k, element), _INDEX(k))
    return call.builder.fpext(vector, call.context.get_value_type(_DOUBLES)) if narrow else vector


def _spread(call: _Call) -> Any:
    return call.vector(0, call.result)


def _load(call: _Call) -> Any:
    return call.builder.load(call.lanes_address(call.result), align=4)


spread = _returns(lambda number: _vector_of(number))(_spread)
spread_wide = _returns(lambda number: _vector_of(number, WIDE))(_spread)
load = _returns(lambda array, index: _vector_of(array.dtype))(_load)
load_wide = _returns(lambda array, index: _vector_of(array.dtype, WIDE))(_load)


@_returns(lambda array, index, mask, otherwise: _vector_of(array.dtype, WIDE))
def load_where(call: _Call) -> Any:
    address, otherwise = call.lanes_address(call.result), call.vector(3, call.result)
    args = [address, _INDEX(4), call.args[2], otherwise]
    signature = ir.FunctionType(otherwise.type, [arg.type for arg in args])
    name = f"llvm.masked.load.v{call.result.count}f{call.result.element.bitwidth}.p0"
    function = cgutils.get_or_insert_function(call.builder.module, signature, name)
    return call.builder.call(function, args)


@_returns(lambda array, index, values: types.none if values.element == array.dtype else None)
def store(call: _Call) -> Any:
    call.builder.store(call.args[2], call.lanes_address(call.kinds[2]), align=4)
    return call.context.get_dummy_value()


@_returns(lambda array, index: types.none)
def prefetch(call: _Call) -> Any:
    byte = call.builder.bitcast(call.address(), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [byte.type, _INDEX, _INDEX, _INDEX])
    function = call.builder.module.declare_intrinsic("llvm.prefetch", [byte.type], signature)
    for_reading, into_second_cache, data = _INDEX(0), _INDEX(2), _INDEX(1)
    call.builder.call(function, [byte, for_reading, into_second_cache, data])
    return call.context.get_dummy_value()


@_returns(lambda mask, a, b: _first_vector(a, b) or _Vector(types.float64, mask.count))
def where(call: _Call) -> Any:
    choices = (call.vector(k, call.result) for k in (1, 2))
    return call.builder.select(call.args[0], *choices)


@_returns(lambda mask: types.boolean)
def any_of(call: _Call) -> Any:
    bits = call.builder.bitcast(call.args[0], ir.IntType(call.kinds[0].count))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@_returns(lambda bits: _Vector(types.boolean, WIDE))
def mask_of(call: _Call) -> Any:
    bits = call.builder.trunc(call.args[0], ir.IntType(WIDE))
    return call.builder.bitcast(bits, call.context.get_value_type(call.result))


@_returns(lambda values: values)
def root(call: _Call) -> Any:
    return call.intrinsic("sqrt")


@_returns(lambda values: types.float64)
def total(call: _Call) -> Any:
    number = call.builder.extract_element(call.halved(call.args[0], 1), _INDEX(0))
    return call.context.cast(call.builder, number, call.kinds[0].element, types.float64)


@_returns(lambda a, b, c, d: _DOUBLES)
def totals(call: _Call) -> Any:
    def add(a: Any, b: Any, block: int) -> Any:
        """Neighbouring lanes' sums; in each block, those of a and then of b."""
        count = a.type.count
        evens = [
            side + first + lane
            for first in range(0, count, block)
            for side in (0, count)
            for lane in range(0, block, 2)
        ]
        odds = [lane + 1 for lane in evens]
        return call.builder.fadd(call.pick(a, b, evens), call.pick(a, b, odds), flags=_FLAGS)

    a, b, c, d = call.args
    if call.kinds[0].element == types.float32:
        sums = call.halved(add(add(a, b, 4), add(c, d, 4), 4), 4)
        return call.builder.fpext(sums, call.context.get_value_type(_DOUBLES))
    ab, cd, count = add(a, b, 2), add(c, d, 2), call.kinds[0].count
    lower = [first + lane for first in range(0, count, 4) for lane in (0, 1, count, count + 1)]
    upper = [lane + 2 for lane in lower]
    sums = call.builder.fadd(call.pick(ab, cd, lower), call.pick(ab, cd, upper), flags=_FLAGS)
    return call.halved(sums, 4)


@_returns(lambda word: types.int64)
def lowest_bit(call: _Call) -> Any:
    return call.builder.cttz(call.args[0], cgutils.false_bit)


@_returns(lambda word: word)
def without_lowest_bit(call: _Call) -> Any:
    (word,) = call.args
    return call.builder.and_(word, call.builder.sub(word, word.type(1)))


@_returns(lambda word: types.int64)
def bit_count(call: _Call) -> Any:
    return call.builder.ctpop(call.args[0])


def _define_binary(name: str, emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _first_vector(a, b)
        return _Vector(types.boolean, kind.count) if compares and kind is not None else kind

    def emit_call(call: _Call) -> Any:
        return emit(call.builder, *(call.vector(k, _first_vector(*call.kinds)) for k in (0, 1)))

    patterns = (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)
    _define(getattr(operator, name), typer, emit_call, *patterns)


def _define_operators() -> None:
    builder = ir.IRBuilder
    arithmetic = {"add": builder.fadd, "sub": builder.fsub, "mul": builder.fmul}
    arithmetic |= {"iadd": builder.fadd, "isub": builder.fsub, "truediv": builder.fdiv}
    for name, instruction in arithmetic.items():
        _define_binary(name, functools.partial(instruction, flags=_FLAGS))
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define_binary(name, functools.partial(_compare, symbol), compares=True)
    _define_binary("and_", builder.and_)
    _define_binary("or_", builder.or_)
    _define(abs, lambda a: _first_vector(a), lambda call: call.intrinsic("fabs"), (_Vector,))
    _define(
        operator.getitem,
        lambda a, lane: a.element if isinstance(a, _Vector) else None,
        lambda call: call.builder.extract_element(*call.args),
        (_Vector, types.Integer),
    )


def _compare(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(symbol, a, b, flags=("nsz",))


_define_operators()
