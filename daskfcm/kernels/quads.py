"""Moving data into and out of vectors in other shapes than one line of one strip.

A *quad* is a vector that holds four lines for a quarter of a strip's rows. Quads let one load
serve sixteen products, and let row-major input be transposed in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskfcm.kernels.simd import INT32, VectorType, address, line_address, shuffle

QUAD = 4
_FOUR = VectorType(types.float64, QUAD)


def padded(count: int) -> int:
    """`count` rounded up to whole quads."""
    return -(-count // QUAD) * QUAD


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, first, second, order) for first, second in pairs]
    return parts[0]


def _converted(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    target = context.get_value_type(vector)
    if isinstance(kind, types.Integer):
        return (builder.sitofp if kind.signed else builder.uitofp)(value, target)
    if kind == vector.dtype:
        return value
    widens = kind.bitwidth < vector.dtype.bitwidth
    return (builder.fpext if widens else builder.fptrunc)(value, target)


def _fenced(builder: Any, value: Any, vector: VectorType) -> Any:
    """The same value. It stops LLVM from merging quick shuffles into slow ones."""
    name = f"llvm.arithmetic.fence.v{vector.count}f{vector.dtype.bitwidth}"
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _add_at(builder: Any, pointer: Any, value: Any) -> None:
    summed = builder.fadd(builder.load(pointer, align=1), value, flags=["contract"])
    builder.store(summed, pointer, align=1)


def _quarter(context: Any, builder: Any, array: Any, args: Any, offset: int) -> Any:
    """Emit a pointer to a quarter of the line `offset` lines past array[strip, line]."""
    values, strip, line, quarter = args
    pointer = line_address(context, builder, array, values, strip, line)
    quarters = ir.VectorType(pointer.type.pointee.element, pointer.type.pointee.count // QUAD)
    index = builder.add(quarter, line.type(QUAD * offset))
    return builder.gep(builder.bitcast(pointer, quarters.as_pointer()), [index], inbounds=True)


@intrinsic
def load_quad(typing: Any, array: Any, strip: Any, line: Any, quarter: Any) -> Any:
    """One quarter of each of the four lines from array[strip, line] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [_quarter(context, builder, array, args, offset) for offset in range(QUAD)]
        return _joined(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return VectorType(array.dtype)(array, types.intp, types.intp, types.intp), emit


@intrinsic
def load_repeated(typing: Any, array: Any, strip: Any, line: Any, quarter: Any) -> Any:
    """One quarter of array[strip, line], four times over."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        part = builder.load(_quarter(context, builder, array, args, 0), align=1)
        return _joined(builder, [part] * QUAD)

    return VectorType(array.dtype)(array, types.intp, types.intp, types.intp), emit


def _every_other(builder: Any, parts: list[Any], like: Any, parity: int) -> list[Any]:
    """The even or the odd lanes of these registers, in half as many."""
    count = parts[0].type.count
    parts = [_fenced(builder, part, VectorType(like.dtype, count)) for part in parts]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [shuffle(builder, *pair, range(parity, 2 * count, 2)) for pair in pairs]


@intrinsic
def add_totals(typing: Any, sums: Any, row: Any, column: Any, vectors: Any) -> Any:
    """Add the total of each quarter of four vectors to the float64 sums[row, column, :16]."""
    vector = vectors.dtype
    count = vector.count // QUAD

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = [
            shuffle(builder, value, value, range(start, start + count))
            for value in cgutils.unpack_tuple(builder, args[3])
            for start in range(0, vector.count, count)
        ]
        while len(parts) * count > QUAD**2:
            halves = (_every_other(builder, parts, vector, parity) for parity in (0, 1))
            parts = [builder.fadd(*pair) for pair in zip(*halves, strict=True)]
        block = VectorType(sums.dtype, QUAD**2)
        totals = _converted(context, builder, _joined(builder, parts), vector.dtype, block)
        _add_at(builder, address(context, builder, sums, args[0], args[1:3], block.count), totals)

    return types.void(sums, types.intp, types.intp, vectors), emit


@intrinsic
def load_run(typing: Any, flat: Any, start: Any, like: Any) -> Any:
    """A strip's worth of consecutive numbers of any type, in the precision of `like`."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, flat, args[0], [args[1]], vector.count)
        return _converted(context, builder, builder.load(pointer, align=1), flat.dtype, vector)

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
def load_across(typing: Any, array: Any, line: Any, lane: Any) -> Any:
    """array[0, line : line + 4, lane], in float64: four features of one row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = line_address(context, builder, array, args[0], args[1].type(0), args[1])
        element, width = first.type.pointee.element, first.type.pointee.count
        first = builder.gep(builder.bitcast(first, element.as_pointer()), [args[2]])
        value = ir.Constant(ir.VectorType(element, QUAD), ir.Undefined)
        for offset in range(QUAD):
            number = builder.load(builder.gep(first, [INT32(offset * width)]))
            value = builder.insert_element(value, number, INT32(offset))
        return _converted(context, builder, value, array.dtype, _FOUR)

    return _FOUR(array, types.intp, types.intp), emit


@intrinsic
def load_four(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The float64 matrix[row, column : column + 4]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, matrix, args[0], args[1:], QUAD), align=1)

    return _FOUR(matrix, types.intp, types.intp), emit


@intrinsic
def add_four(typing: Any, matrix: Any, row: Any, column: Any, four: Any) -> Any:
    """matrix[row, column : column + 4] += four"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _add_at(builder, address(context, builder, matrix, args[0], args[1:3], QUAD), args[3])

    return types.void(matrix, types.intp, types.intp, _FOUR), emit


@intrinsic
def transpose_quad(
    typing: Any, flat: Any, start: Any, stride: Any, array: Any, strip: Any, line: Any, quarter: Any
) -> Any:
    """Copy four consecutive numbers from each of several rows, `stride` apart, to a quad."""
    vector = VectorType(array.dtype)
    count = vector.count // QUAD

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = address(context, builder, flat, args[0], [args[1]], QUAD)
        row_bytes = builder.mul(args[2], cgutils.intp_t(flat.dtype.bitwidth // 8))
        offsets = (builder.mul(row_bytes, cgutils.intp_t(row)) for row in range(count))
        start = builder.bitcast(first, cgutils.voidptr_t)
        pointers = (builder.bitcast(builder.gep(start, [at]), first.type) for at in offsets)
        rows = [builder.load(pointer, align=1) for pointer in pointers]

        register, size = VectorType(array.dtype, count), max(count // QUAD, 1)
        if count < QUAD:  # a row is wider than a quarter: halve it
            rows = [shuffle(builder, row, row, half) for row in rows for half in ((0, 1), (2, 3))]
        parts = [_joined(builder, rows[i * size : (i + 1) * size]) for i in range(QUAD)]
        parts = [_converted(context, builder, part, flat.dtype, register) for part in parts]
        # Taking even and then odd lanes, twice over, leaves every fourth.
        for _ in range(2):
            parts = [p for parity in (0, 1) for p in _every_other(builder, parts, array, parity)]
        for offset, part in enumerate(parts):
            builder.store(part, _quarter(context, builder, array, args[3:], offset), align=1)

    index = types.intp
    return types.void(flat, index, index, array, index, index, index), emit


@intrinsic(prefer_literal=True)
def deinterleave(typing: Any, flat: Any, start: Any, n_lines: Any, array: Any, strip: Any) -> Any:
    """Copy a strip of rows that have a constant `n_lines` numbers each, and no gap between them."""
    n = n_lines.literal_value
    count = VectorType(array.dtype).count // QUAD

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index, rows = args[1].type, VectorType(array.dtype, n * count)
        for quarter in range(QUAD):
            first = builder.add(args[1], index(quarter * rows.count))
            pointer = address(context, builder, flat, args[0], [first], rows.count)
            values = _converted(context, builder, builder.load(pointer, align=1), flat.dtype, rows)
            for line in range(n):
                part = shuffle(builder, values, values, range(line, rows.count, n))
                place = (*args[3:], index(0), index(quarter))
                builder.store(part, _quarter(context, builder, array, place, line), align=1)

    return types.void(flat, types.intp, n_lines, array, types.intp), emit
