"""SIMD primitives on vectors of 16 floats or 16 32-bit words.

These are LLVM's portable vectors: one register under AVX-512, two under AVX2, four on Arm. Lanes are
independent and reductions have a fixed order, so results are bit-identical on every CPU.
An operator broadcasts a scalar operand to all lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_I32 = ir.IntType(32)

Vector = Any  # the annotation of a SIMD vector in kernels


class VectorType(types.Type):
    def __init__(self, lane_type: Any, llvm_lane_type: ir.Type) -> None:
        self.lane_type, self.llvm_type = lane_type, ir.VectorType(llvm_lane_type, LANES)
        super().__init__(f"Vector({lane_type})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


FLOATS = VectorType(types.float32, ir.FloatType())
WORDS = VectorType(types.uint32, _I32)
MASK = VectorType(types.boolean, ir.IntType(1))


def allocate_aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Allocate zeros of `shape` and a 4-byte `dtype`, aligned to a cache line.

    A vector access that crosses two cache lines costs twice as much.
    """
    buffer: np.ndarray = np.zeros(int(np.prod(shape)) + LANES, dtype)
    start = -buffer.ctypes.data // 4 % LANES
    return buffer[start : start + len(buffer) - LANES].reshape(shape)


_intrinsic: Callable[..., Any] = intrinsic  # retyped, because callers omit the typing context argument


def _shuffle_lanes(builder: Any, vector: Any, lane_indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(WORDS.llvm_type, lane_indices))


def _broadcast_scalar(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType
) -> Any:
    if value_type == vector_type:
        return value
    scalar = context.cast(builder, value, value_type, vector_type.lane_type)
    vector = builder.insert_element(vector_type.llvm_type(ir.Undefined), scalar, _I32(0))
    return _shuffle_lanes(builder, vector, [0] * LANES)


def _get_vector_pointer(
    context: Any, builder: Any, signature: Any, args: Any, vector_type: VectorType
) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.Tuple | types.UniTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type.types, strict=True))
    else:
        typed_indices = [(args[1], index_type)]
    indices = [context.cast(builder, index, source_type, types.intp) for index, source_type in typed_indices]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, vector_type.llvm_type.as_pointer())


@_intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Load the 16 elements that start at `array[index]`."""
    vector_type = {types.float32: FLOATS, types.uint32: WORDS, types.int32: WORDS}[array.dtype]

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, args, vector_type), align=4)

    return vector_type(array, index), emit_ir


@_intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` in the 16 elements that start at `array[index]`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_vector_pointer(context, builder, signature, args, vector), align=4)

    return types.none(array, index, vector), emit_ir


@_intrinsic
def to_floats(_: Any, value: Any) -> Any:
    """Convert `value` to a float vector: broadcast a scalar, or convert words as signed integers."""

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if value == WORDS:
            return builder.sitofp(args[0], FLOATS.llvm_type)
        return _broadcast_scalar(context, builder, args[0], value, FLOATS)

    return FLOATS(value), emit_ir


@_intrinsic
def to_words(_: Any, value: Any) -> Any:
    """Broadcast the scalar `value` to a word vector."""

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _broadcast_scalar(context, builder, args[0], value, WORDS)

    return WORDS(value), emit_ir


@_intrinsic
def reinterpret_bits(_: Any, vector: Any) -> Any:
    """Bit-cast `vector` from floats to words, or from words to floats."""
    result_type = WORDS if vector == FLOATS else FLOATS
    return result_type(vector), lambda _, builder, __, args: builder.bitcast(args[0], result_type.llvm_type)


@_intrinsic
def unpack_mask(_: Any, bits: Any) -> Any:
    """Return the mask whose lane i is bit i of the integer `bits`."""

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(context.cast(builder, args[0], bits, types.uint16), MASK.llvm_type)

    return MASK(bits), emit_ir


@_intrinsic
def unpack_indicators(_: Any, bits: Any) -> Any:
    """Return the float vector whose lane i is bit i of the integer `bits`, by one table look-up a byte."""
    rows = (np.arange(256)[:, None] >> np.arange(8) & 1).tolist()
    row_type = ir.VectorType(ir.FloatType(), 8)

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        table = cgutils.global_constant(builder, "indicators", ir.ArrayType(row_type, 256)(rows))
        word = context.cast(builder, args[0], bits, types.uint32)
        indices = (builder.and_(builder.lshr(word, _I32(shift)), _I32(255)) for shift in (0, 8))
        halves = (builder.load(builder.gep(table, [_I32(0), index])) for index in indices)
        return builder.shuffle_vector(*halves, ir.Constant(WORDS.llvm_type, list(range(LANES))))

    return FLOATS(bits), emit_ir


@_intrinsic
def add_where(_: Any, sums: Any, indicators: Any, value: Any) -> Any:
    """Add the finite scalar `value` to `sums` in the lanes where `indicators` is 1 and not 0.

    The product is exact, so a fused multiply-add gives the same bits as separate operations.
    """

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        function_type = ir.FunctionType(FLOATS.llvm_type, [FLOATS.llvm_type] * 3)
        fmuladd = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{LANES}f32")
        values = _broadcast_scalar(context, builder, args[2], value, FLOATS)
        return builder.call(fmuladd, [args[1], values, args[0]])

    return FLOATS(sums, indicators, value), emit_ir


@_intrinsic
def pack_mask(_: Any, mask: Any) -> Any:
    """Return the integer whose bit i is lane i of `mask`."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit_ir


@_intrinsic
def select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in the lanes where `mask` is set, and `if_false` elsewhere. One may be a scalar."""
    vector_type = if_true if isinstance(if_true, VectorType) else if_false

    def emit_ir(context: Any, builder: Any, _: Any, args: Any) -> Any:
        true_vector = _broadcast_scalar(context, builder, args[1], if_true, vector_type)
        false_vector = _broadcast_scalar(context, builder, args[2], if_false, vector_type)
        return builder.select(args[0], true_vector, false_vector)

    return vector_type(mask, if_true, if_false), emit_ir


@_intrinsic
def interleave_lanes(_: Any, first: Any, second: Any) -> Any:
    """Return two vectors that hold the lanes of `first` and `second` in alternation."""
    lane_indices = np.arange(2 * LANES).reshape(2, LANES).T.reshape(2, LANES).tolist()

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [builder.shuffle_vector(*args, WORDS.llvm_type(indices)) for indices in lane_indices]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), emit_ir


@_intrinsic
def extract_lane(_: Any, vector: Any, index: Any) -> Any:
    """Return lane `index` of `vector`."""
    return vector.lane_type(vector, index), lambda _, builder, __, args: builder.extract_element(*args)


def _emit_ctpop(builder: Any, value: Any, type_suffix: str) -> Any:
    function_type = ir.FunctionType(value.type, [value.type])
    ctpop = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.ctpop.{type_suffix}")
    return builder.call(ctpop, [value])


@_intrinsic
def popcount(_: Any, value: Any) -> Any:
    """Count the set bits of `value`: an integer, or each lane of a word vector."""
    type_suffix = f"v{LANES}i32" if value == WORDS else f"i{value.bitwidth}"
    return value(value), lambda _, builder, __, args: _emit_ctpop(builder, args[0], type_suffix)


def _reduce_pairwise(builder: Any, vector: Any, operation: Any) -> Any:
    for stride in (8, 4, 2, 1):
        vector = operation(vector, _shuffle_lanes(builder, vector, [lane ^ stride for lane in range(LANES)]))
    return builder.extract_element(vector, _I32(0))


@_intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Sum the lanes of `vector`."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _reduce_pairwise(builder, args[0], builder.fadd if vector == FLOATS else builder.add)

    return vector.lane_type(vector), emit_ir


@_intrinsic
def reduce_product(_: Any, vector: Any) -> Any:
    """Multiply the lanes of the float vector `vector`."""

    def emit_ir(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _reduce_pairwise(builder, args[0], builder.fmul)

    return vector.lane_type(vector), emit_ir


def _register_operator(
    function: Any, float_instruction: str | None, word_instruction: str | None, *relation: str
) -> None:
    """Overload the operator `function` for vectors. With a `relation`, it compares and returns a mask."""

    @type_callable(function)
    def _(_: Any) -> Any:
        def infer_result_type(left: Any, right: Any) -> Any:
            vector_type = next(
                (operand for operand in (left, right) if isinstance(operand, VectorType)), None
            )
            return MASK if vector_type and relation else vector_type

        return infer_result_type

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = next(operand for operand in signature.args if isinstance(operand, VectorType))
        operands = [
            _broadcast_scalar(context, builder, value, value_type, vector_type)
            for value, value_type in zip(args, signature.args, strict=True)
        ]
        instruction = float_instruction if vector_type == FLOATS else word_instruction
        return getattr(builder, str(instruction))(*relation, *operands)

    for operand_types in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operand_types)(emit_ir)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", None),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "xor": (None, "xor"),
    "lshift": (None, "shl"),
    "rshift": (None, "lshr"),
}.items():
    _register_operator(getattr(operator, f"__{_name}__"), *_instructions)
    _register_operator(getattr(operator, f"__i{_name}__"), *_instructions)
for _name, _relation in {"lt": "<", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_operator(getattr(operator, _name), "fcmp_ordered", "icmp_signed", _relation)
