"""A SIMD vector type for Numba, so that kernels state a formula once for many rows.

A vector holds one number for each row of a *strip* and spans several hardware registers.
Arithmetic and comparisons work as in NumPy, with scalars broadcast. LLVM maps them to
whatever instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# A vector fills four registers. Sums and their operands must fit in all 32, or in AVX2's 16.
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 128 if "+avx2" in _FEATURES else 64
SUMS_AT_ONCE = 2 if VECTOR_BYTES == 128 else 4

CACHE_LINE = 64
INT32 = ir.IntType(32)


def lanes(dtype: np.dtype) -> int:
    """The number of rows in a strip."""
    return VECTOR_BYTES // dtype.itemsize


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Emit the lanes of two vectors, laid end to end, in the given order."""
    mask = ir.Constant(ir.VectorType(INT32, len(order)), [int(lane) for lane in order])
    return builder.shuffle_vector(first, second, mask)


def joined(builder: Any, parts: list[Any]) -> Any:
    """Emit these vectors as one."""
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, first, second, order) for first, second in pairs]
    return parts[0]


def converted(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    target = context.get_value_type(vector)
    if isinstance(kind, types.Integer):
        return (builder.sitofp if kind.signed else builder.uitofp)(value, target)
    if kind == vector.dtype:
        return value
    widens = kind.bitwidth < vector.dtype.bitwidth
    return (builder.fpext if widens else builder.fptrunc)(value, target)


def add_at(builder: Any, pointer: Any, value: Any) -> None:
    summed = builder.fadd(builder.load(pointer, align=1), value, flags=["contract"])
    builder.store(summed, pointer, align=1)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Emit a pointer to `count` elements of a contiguous array, from `index` on."""
    # Vectors unroll a loop enough. Unrolling it further would only spill registers.
    builder.function.attributes.add("optsize")
    index = [*index, *[cgutils.intp_t(0)] * (kind.ndim - len(index))]
    struct = context.make_array(kind)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, kind, struct, index)
    element = context.get_data_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())


def line_address(context: Any, builder: Any, kind: Any, array: Any, strip: Any, line: Any) -> Any:
    """Emit a pointer to the vector array[strip, line], whose length is known when compiling."""
    first = address(context, builder, kind, array, [strip], VectorType(kind.dtype).count)
    return builder.gep(first, [line], inbounds=True)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    return shuffle(
        builder, builder.insert_element(empty, scalar, INT32(0)), empty, [0] * vector.count
    )


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


@intrinsic
def load(typing: Any, array: Any, strip: Any, line: Any) -> Any:
    """array[strip, line, :]"""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(line_address(context, builder, array, *args), align=1)

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, strip: Any, line: Any, value: Any) -> Any:
    """array[strip, line, :] = value"""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = line_address(context, builder, array, *args[:3])
        builder.store(_broadcast(context, builder, args[3], value, vector), pointer, align=1)

    return types.void(array, types.intp, types.intp, value), emit


@intrinsic
def load_run(typing: Any, flat: Any, start: Any, like: Any) -> Any:
    """A strip's worth of consecutive numbers of any type, in the precision of `like`."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, flat, args[0], [args[1]], vector.count)
        return converted(context, builder, builder.load(pointer, align=1), flat.dtype, vector)

    return vector(flat, types.intp, like), emit


@intrinsic
def store_run(typing: Any, flat: Any, start: Any, vector: Any) -> Any:
    """flat[start:] = the vector, which is in flat's precision or holds whole numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, value = address(context, builder, flat, args[0], [args[1]], vector.count), args[2]
        if isinstance(flat.dtype, types.Integer):
            value = builder.fptosi(value, pointer.type.pointee)
        builder.store(value, pointer, align=1)

    return types.void(flat, types.intp, vector), emit


@intrinsic
def add_run(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """matrix[row, column:] += the vector, in the matrix's precision."""
    run = VectorType(matrix.dtype, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, matrix, args[0], args[1:3], run.count)
        add_at(builder, pointer, converted(context, builder, args[3], vector.dtype, run))

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def full(typing: Any, like: Any, value: Any) -> Any:
    """A vector with `value` in every lane, in the precision of the array or vector `like`."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, vector)

    return vector(like, value), emit


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`. At least one of the two values must be a vector."""
    vector = _vector_among(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _broadcast(context, builder, args[1], chosen, vector),
            _broadcast(context, builder, args[2], otherwise, vector),
        )

    return vector(condition, chosen, otherwise), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added pairwise, as a float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (count := value.type.count) > 1:
            low = shuffle(builder, value, value, range(count // 2))
            value = builder.fadd(low, shuffle(builder, value, value, range(count // 2, count)))
        first = builder.extract_element(value, INT32(0))
        return context.cast(builder, first, vector.dtype, types.float64)

    return types.float64(vector), emit


def _as_bits(builder: Any, condition: Any) -> Any:
    bits = builder.bitcast(condition, ir.IntType(condition.type.count))
    return builder.zext(bits, ir.IntType(64))


@intrinsic
def lane_bits(typing: Any, condition: Any) -> Any:
    """A number whose bit i says whether the condition holds in lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_bits(builder, args[0])

    return types.int64(condition), emit


@intrinsic
def count_lanes(typing: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(_as_bits(builder, args[0]))

    return types.int64(condition), emit


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{vector.count}f{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


@intrinsic
def prefetch(typing: Any, flat: Any, start: Any, like: Any) -> Any:
    """Ask for a strip's worth of numbers ahead of use. An index out of range does no harm."""
    size = VectorType(like.dtype).count * flat.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        request = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = address(context, builder, flat, args[0], [args[1]], 1)
        for offset in range(0, size, CACHE_LINE):
            line = cgutils.pointer_add(builder, first, offset, cgutils.voidptr_t)
            builder.call(request, [line, INT32(0), INT32(2), INT32(1)])  # read, to L2, data

    return types.void(flat, types.intp, like), emit


def _define(
    symbol: Callable[..., Any], instruction: Callable[..., Any], compares: bool = False
) -> None:
    """Teach Numba an operator between two vectors, or a vector and a scalar."""

    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        def of(left: Any, right: Any) -> Any:
            vector = _vector_among(left, right)
            return VectorType(types.boolean, vector.count) if vector and compares else vector

        return of

    @lower_builtin(symbol, VectorType, VectorType)
    @lower_builtin(symbol, VectorType, types.Number)
    @lower_builtin(symbol, types.Number, VectorType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _vector_among(*signature.args)
        left, right = (
            _broadcast(context, builder, value, kind, vector)
            for value, kind in zip(args, signature.args, strict=True)
        )
        return instruction(builder, left, right)


def _arithmetic(name: str) -> Callable[..., Any]:
    # "contract" permits fused multiply-adds and nothing else, so NaN keeps its meaning.
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_define(operator.add, _arithmetic("fadd"))
_define(operator.iadd, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(operator.lt, _comparison("<"), compares=True)
_define(operator.gt, _comparison(">"), compares=True)
_define(operator.eq, _comparison("=="), compares=True)
_define(operator.ne, lambda builder, *pair: builder.fcmp_unordered("!=", *pair), compares=True)
_define(operator.and_, lambda builder, *pair: builder.and_(*pair))
