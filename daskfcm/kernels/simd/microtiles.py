"""A *microtile* is a vector that holds four lines for a quarter of a strip's rows.

Microtiles let one load serve sixteen products.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskfcm.kernels.simd.vectors import (
    VectorType,
    add_at,
    address,
    converted,
    joined,
    line_address,
    shuffle,
)

GROUP = 4  # lines that are taken together


def padded(count: int) -> int:
    """`count` rounded up to whole groups."""
    return -(-count // GROUP) * GROUP


def _fenced(builder: Any, value: Any, vector: VectorType) -> Any:
    """The same value. It stops LLVM from merging quick shuffles into slow ones."""
    name = f"llvm.arithmetic.fence.v{vector.count}f{vector.dtype.bitwidth}"
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def quarter_address(context: Any, builder: Any, array: Any, args: Any, offset: int) -> Any:
    """Emit a pointer to a quarter of the line `offset` lines past array[strip, line]."""
    values, strip, line, quarter = args
    pointer = line_address(context, builder, array, values, strip, line)
    quarters = ir.VectorType(pointer.type.pointee.element, pointer.type.pointee.count // GROUP)
    index = builder.add(quarter, line.type(GROUP * offset))
    return builder.gep(builder.bitcast(pointer, quarters.as_pointer()), [index], inbounds=True)


@intrinsic
def load_microtile(typing: Any, array: Any, strip: Any, line: Any, quarter: Any) -> Any:
    """One quarter of each of the four lines from array[strip, line] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [
            quarter_address(context, builder, array, args, offset) for offset in range(GROUP)
        ]
        return joined(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return VectorType(array.dtype)(array, types.intp, types.intp, types.intp), emit


@intrinsic
def load_repeated(typing: Any, array: Any, strip: Any, line: Any, quarter: Any) -> Any:
    """One quarter of array[strip, line], four times over."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        part = builder.load(quarter_address(context, builder, array, args, 0), align=1)
        return joined(builder, [part] * GROUP)

    return VectorType(array.dtype)(array, types.intp, types.intp, types.intp), emit


def every_other(builder: Any, parts: list[Any], like: Any, parity: int) -> list[Any]:
    """The even or the odd lanes of these registers, in half as many."""
    count = parts[0].type.count
    parts = [_fenced(builder, part, VectorType(like.dtype, count)) for part in parts]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [shuffle(builder, *pair, range(parity, 2 * count, 2)) for pair in pairs]


@intrinsic
def add_totals(typing: Any, sums: Any, group: Any, first: Any, vectors: Any) -> Any:
    """Add the total of quarter q of vector i to the float64 sums[group, first + i, q]."""
    vector = vectors.dtype
    count, block = vector.count // GROUP, VectorType(sums.dtype, GROUP * vectors.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = [
            shuffle(builder, value, value, range(start, start + count))
            for value in cgutils.unpack_tuple(builder, args[3])
            for start in range(0, vector.count, count)
        ]
        while len(parts) * count > block.count:
            halves = (every_other(builder, parts, vector, parity) for parity in (0, 1))
            parts = [builder.fadd(*pair) for pair in zip(*halves, strict=True)]
        totals = converted(context, builder, joined(builder, parts), vector.dtype, block)
        add_at(builder, address(context, builder, sums, args[0], args[1:3], block.count), totals)

    return types.void(sums, types.intp, types.intp, vectors), emit
