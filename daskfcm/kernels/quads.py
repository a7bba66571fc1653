"""Moving data into and out of vectors in other shapes than one line of one strip.

A *quad* is a vector that holds four lines for a quarter of a strip's rows. Quads let one load
serve sixteen products, and let row-major input be transposed in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskfcm.kernels.simd import VectorType, address, shuffle

QUAD = 4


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


def _quarter(context: Any, builder: Any, array: Any, args: Any, offset: int) -> Any:
    """Emit a pointer to a quarter of the line `offset` lines past array[strip, line]."""
    values, strip, line, quarter = args
    count = VectorType(array.dtype).count // QUAD
    index = [strip, builder.add(line, line.type(offset)), builder.mul(quarter, line.type(count))]
    return address(context, builder, array, values, index, count)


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


@intrinsic
def add_quad_totals(typing: Any, sums: Any, row: Any, column: Any, quad: Any) -> Any:
    """Add the total of each line of a quad to the float64 sums[row, column : column + 4]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[3]
        while value.type.count > QUAD:
            halves = np.arange(value.type.count).reshape(QUAD, 2, -1)
            low, high = (shuffle(builder, value, value, halves[:, i].ravel()) for i in (0, 1))
            value = builder.fadd(low, high)
        value = _converted(context, builder, value, quad.dtype, VectorType(sums.dtype, QUAD))
        pointer = address(context, builder, sums, args[0], args[1:3], QUAD)
        builder.store(builder.fadd(builder.load(pointer, align=1), value), pointer, align=1)

    return types.void(sums, types.intp, types.intp, quad), emit


@intrinsic
def load_run(typing: Any, flat: Any, start: Any, like: Any) -> Any:
    """A strip's worth of consecutive numbers of any type, in the precision of `like`."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, flat, args[0], [args[1]], vector.count)
        return _converted(context, builder, builder.load(pointer, align=1), flat.dtype, vector)

    return vector(flat, types.intp, like), emit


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
            parts = [_fenced(builder, part, register) for part in parts]
            parts = [
                shuffle(builder, parts[i], parts[i + 1], range(parity, 2 * count, 2))
                for parity in (0, 1)
                for i in (0, 2)
            ]
        for offset, part in enumerate(parts):
            builder.store(part, _quarter(context, builder, array, args[3:], offset), align=1)

    index = types.intp
    return types.void(flat, index, index, array, index, index, index), emit
