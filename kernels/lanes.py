"""Eight floats as one value: vector code that numba does not find by itself. Plain loops sum moments six times slower.

It is plain LLVM, so each CPU gets its own instructions and all get the same sums. The functions exist only in kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTEGERS, _BYTES = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), _INDEX, ir.IntType(8)))


class Lanes(Protocol):
    def __add__(self, other: "Lanes") -> "Lanes": ...
    def __sub__(self, other: "Lanes") -> "Lanes": ...
    def __mul__(self, other: "Lanes") -> "Lanes": ...


class _LanesType(types.Type):
    pass


_LANES, _FLOAT_ROWS = _LanesType("lanes"), types.float32[::1]
extending.register_model(_LanesType)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS))


def _instruction(returns: Any, *takes: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes `emit(builder, *arguments)` callable from kernels, without its `builder`."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            arguments = (
                context.make_array(kind)(context, builder, value)
                if isinstance(wanted, types.Array)
                else context.cast(builder, value, kind, wanted)
                for value, kind, wanted in zip(values, signature.args, takes, strict=True)
            )
            return emit(builder, *arguments)

        def result_type(first: Any, second: Any = None, third: Any = None) -> Any:
            wanted = takes[0]  # only the first argument is ever an array, and nothing converts it
            fits = not isinstance(wanted, types.Array) or (first.dtype, first.layout) == (wanted.dtype, "C")
            return returns if fits else None

        extending.type_callable(emit)(lambda _: result_type)
        extending.lower_builtin(emit, *(types.Any for _ in takes))(lower)
        return emit

    return define


def _define_operator(operation: Any, instruction: str) -> None:
    extending.type_callable(operation)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    extending.lower_builtin(operation, _LANES, _LANES)(
        lambda _, builder, __, pair: getattr(builder, instruction)(*pair)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def _address(builder: Any, array: Any, row: Any, kind: Any) -> Any:
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    return builder.bitcast(builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset]), kind.as_pointer())


def _shuffled(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, _INTEGERS(order))


def _everywhere(builder: Any, kind: Any, value: Any) -> Any:
    return _shuffled(builder, builder.insert_element(kind(None), value, _INDEX(0)), [0] * LANES)


@_instruction(_LANES, _FLOAT_ROWS, types.int64)
def load(builder: Any, floats: Any, row: Any) -> Any:
    """The eight float32 that start at `floats[row]`."""
    return builder.load(_address(builder, floats, row, _FLOATS), align=4)


@_instruction(types.void, _FLOAT_ROWS, types.int64, _LANES)
def store(builder: Any, floats: Any, row: Any, lanes: Any) -> Any:
    builder.store(lanes, _address(builder, floats, row, _FLOATS), align=4)
    return cgutils.voidptr_t(None)


@_instruction(_LANES, types.float32)
def repeat(builder: Any, value: Any) -> Any:
    return _everywhere(builder, _FLOATS, value)


@_instruction(_LANES, types.uint64)
def unpack(builder: Any, word: Any) -> Any:
    """A word's eight bytes, in the order that they have in memory."""
    return builder.sitofp(builder.zext(builder.bitcast(word, _BYTES), _INTEGERS), _FLOATS)


@_instruction(types.uint64, _LANES)
def pack(builder: Any, lanes: Any) -> Any:
    """Undoes `unpack`, for values from 0 to 255, which it rounds."""
    whole = builder.fptosi(builder.fadd(lanes, _FLOATS([0.5] * LANES)), _INTEGERS)
    return builder.bitcast(builder.trunc(whole, _BYTES), _WORD)


@_instruction(types.float32, _LANES)
def total(builder: Any, lanes: Any) -> Any:
    for distance in (4, 2, 1):
        lanes = builder.fadd(lanes, _shuffled(builder, lanes, [lane ^ distance for lane in range(LANES)]))
    return builder.extract_element(lanes, _INDEX(0))


@_instruction(types.float32, types.UniTuple(types.int32, LANES), types.int32)
def count_equal(builder: Any, eight: Any, value: Any) -> Any:
    vector = _INTEGERS(None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, builder.extract_value(eight, lane), _INDEX(lane))
    equal = builder.icmp_signed("==", vector, _everywhere(builder, _INTEGERS, value))
    return builder.uitofp(builder.ctpop(builder.bitcast(equal, ir.IntType(LANES))), ir.FloatType())
