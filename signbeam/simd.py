"""Short vectors for Numba kernels.

Numba vectorises simple loops by itself, but cannot keep a tile of sums in registers. These functions give a kernel
LLVM's portable vector type, which compiles to SSE, AVX or NEON as the processor allows. `+`, `-`, `*`, `/`,
`min` and `max` work on two vectors of one type. Offsets count elements from the start of a C-contiguous array, whatever
its shape, and are not checked. Lane counts must be constants.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

# Whether kernels are compiled for AVX-512, whose registers hold four times as much as AVX2's.
ROOMY = "+avx512bw" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


register_model(Vector)(_VectorModel)


def _operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`typer` maps argument types to a signature and the function that emits its instructions."""
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return compiled


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _call(builder: Any, name: str, *vectors: Any, result: Any = None) -> Any:
    kind = vectors[0].type
    declaration = ir.FunctionType(result or kind, [kind] * len(vectors))
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, declaration, full_name), vectors)


@_operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, kind), align=1)

    return Vector(array.dtype, lanes.literal_value)(array, offset, lanes), emit


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=1)

    return (types.void(array, offset, vector), emit) if array.dtype == vector.dtype else None


@_operation
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), None)
        return _pick(builder, builder.insert_element(empty, arguments[0], ir.IntType(32)(0)), [0] * empty.type.count)

    return Vector(types.unliteral(value), lanes.literal_value)(value, lanes), emit


@_operation
def repeat(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """A vector with one element of `array` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = ir.VectorType(context.get_value_type(array.dtype), 1)
        element = builder.load(_address(context, builder, signature, arguments, single), align=1)
        return _pick(builder, element, [0] * lanes.literal_value)

    return Vector(array.dtype, lanes.literal_value)(array, offset, lanes), emit


@_operation
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return left(left, right, addend), lambda _, builder, __, arguments: _call(builder, "fmuladd", *arguments)


@_operation
def sqrt(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, arguments: _call(builder, "sqrt", *arguments)


@_operation
def where_less(_: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where the float `left` is less than `right`, and `other` elsewhere."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return chosen(left, right, chosen, other), emit


@_operation
def shifted(_: Any, vector: Any, places: Any) -> Any:
    """The lanes moved up by a constant number of places. The one at the end repeats."""
    lanes = [min(max(lane - places.literal_value, 0), vector.lanes - 1) for lane in range(vector.lanes)]
    return vector(vector, places), lambda _, builder, __, arguments: _pick(builder, arguments[0], lanes)


@_operation
def stretched(_: Any, vector: Any, times: Any) -> Any:
    """A longer vector, with each lane repeated a constant number of times."""
    lanes = [lane // times.literal_value for lane in range(vector.lanes * times.literal_value)]
    longer = Vector(vector.dtype, len(lanes))
    return longer(vector, times), lambda _, builder, __, arguments: _pick(builder, arguments[0], lanes)


@_operation
def thinned(_: Any, vector: Any, step: Any) -> Any:
    """A shorter vector, of the lanes that are multiples of a constant step."""
    lanes = range(0, vector.lanes, step.literal_value)
    shorter = Vector(vector.dtype, len(lanes))
    return shorter(vector, step), lambda _, builder, __, arguments: _pick(builder, arguments[0], lanes)


@_operation
def byte_of(_: Any, words: Any, index: Any) -> Any:
    """One byte of each 32-bit lane, counted from the lowest, as a float."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shift, mask = (ir.Constant(arguments[0].type, [each] * words.lanes) for each in (8 * index.literal_value, 255))
        values = builder.and_(builder.lshr(arguments[0], shift), mask)
        return builder.sitofp(values, context.get_value_type(signature.return_type))

    return Vector(types.float32, words.lanes)(words, index), emit


@_operation
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes of a float vector, always added in the same order."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (half := sums.type.count // 2) > 0:
            sums = builder.fadd(_pick(builder, sums, range(half)), _pick(builder, sums, range(half, 2 * half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@_operation
def largest(_: Any, vector: Any) -> Any:
    """The largest lane of a vector of signed integers."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.smax", *arguments, result=arguments[0].type.element)

    return vector.dtype(vector), emit


@_operation
def pair_products(_: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply unsigned by signed bytes and add neighbours, saturating at 16 bits: one instruction on x86.

    Either argument may have any integer lanes, and is read as bytes.
    """
    lanes = signed.lanes * signed.dtype.bitwidth // 16

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        left, right = (builder.bitcast(vector, ir.VectorType(ir.IntType(8), 2 * lanes)) for vector in arguments)
        wide = ir.VectorType(ir.IntType(32), lanes)
        even, odd = (
            builder.mul(builder.zext(_pick(builder, left, half), wide), builder.sext(_pick(builder, right, half), wide))
            for half in (range(0, 2 * lanes, 2), range(1, 2 * lanes, 2))
        )
        sums = _call(builder, "smax", builder.add(even, odd), ir.Constant(wide, [-32768] * lanes))
        sums = _call(builder, "smin", sums, ir.Constant(wide, [32767] * lanes))
        return builder.trunc(sums, ir.VectorType(ir.IntType(16), lanes))

    return Vector(types.int16, lanes)(unsigned, signed), emit


def _define(function: Any, on_floats: Callable[..., Any], on_integers: Callable[..., Any] | None = None) -> None:
    @_operation
    def apply(_: Any, left: Any, right: Any) -> Any:
        instruction = on_floats if isinstance(left.dtype, types.Float) else on_integers
        return instruction and (left(left, right), lambda _, builder, __, arguments: instruction(builder, *arguments))

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) and left == right else None

    overload(function, strict=False, jit_options={"forceinline": True})(choose)


def _select(compare: Any, relation: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(compare(builder, relation, left, right), left, right)


_Builder = ir.IRBuilder
_define(operator.add, _Builder.fadd, _Builder.add)
_define(operator.sub, _Builder.fsub, _Builder.sub)
_define(operator.mul, _Builder.fmul, _Builder.mul)
_define(operator.truediv, _Builder.fdiv)
_define(max, _select(_Builder.fcmp_ordered, ">"), _select(_Builder.icmp_signed, ">"))
_define(min, _select(_Builder.fcmp_ordered, "<"), _select(_Builder.icmp_signed, "<"))
