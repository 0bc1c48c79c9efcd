"""Passing a NamedTuple of arrays to compiled code by reference.

numba passes a tuple by value, word by word. For a workspace of dozens of arrays, that would cost
more than most tests do, both to run and to compile.
"""

from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

Class = TypeVar("Class", bound=type)
_INDEX = ir.IntType(32)


def workspace(named_tuple: Class) -> Class:
    """Mark a NamedTuple that is made in Python, and of which kernels only read the fields."""

    @typeof_impl.register(named_tuple)
    def type_of(value: Any, context: Any) -> Any:
        fields = [numba.typeof(field) for field in value]
        return _Reference(types.NamedTuple(fields, named_tuple))

    return named_tuple


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"&{target.name}")

    @property
    def key(self) -> Any:
        return self.target


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@unbox(_Reference)
def _place_on_stack(kind: _Reference, value: Any, c: Any) -> Any:
    native = c.unbox(kind.target, value)
    slot = cgutils.alloca_once_value(c.builder, native.value)
    # By way of a Python integer, so that LLVM cannot move a field's load before this store.
    address = c.pyapi.long_from_ssize_t(c.builder.ptrtoint(slot, cgutils.intp_t))
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), slot.type)
    c.pyapi.decref(address)
    return NativeValue(pointer, native.is_error, native.cleanup)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(kind.target.fields, kind.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    """Word by word, each marked as unchanging so that loops need not load it again."""

    def read(part: Any, *path: int) -> Any:
        if not isinstance(part, ir.Aggregate):
            word = builder.load(builder.gep(pointer, [_INDEX(k) for k in path], inbounds=True))
            word.set_metadata("invariant.load", builder.module.add_metadata([]))
            return word
        whole = part(ir.Undefined)
        for k, element in enumerate(part.elements):
            whole = builder.insert_value(whole, read(element, *path, k), k)
        return whole

    place = kind.target.fields.index(name)
    return read(context.get_value_type(kind.target[place]), 0, place)
