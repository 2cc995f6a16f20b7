"""Four dot products at once.

LLVM vectorises a plain loop too, but adds up the lanes of each product on its own. For short
vectors that takes longer than the multiplying.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 16  # LLVM splits them up on a processor that has fewer
_FLOAT = ir.FloatType()
_FUSED = ("contract",)


def _four_dots(_: Any, vector: Any, rows: Any, first: Any) -> Any:
    """The products of a vector with `rows[first : first + 4]`, which must all lie inside `rows`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one, many = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1)
        )
        width, number = one.nitems, one.nitems.type
        offsets = [builder.mul(builder.add(args[2], number(row)), width) for row in range(4)]
        data = one.data, [builder.gep(many.data, [offset]) for offset in offsets]

        whole = builder.and_(width, number(-_LANES))
        zeros = [ir.VectorType(_FLOAT, _LANES)(None)] * 4
        a, b, c, d = _add_products(builder, zeros, *data, (number(0), whole, number(_LANES)))
        # Each run of four lanes then holds a part of the sums of a, b, c and d, in that order.
        sums = _interleave(builder, _interleave(builder, a, c), _interleave(builder, b, d))
        while (half := sums.type.count // 2) >= 4:
            sums = _add_lanes(builder, sums, sums, range(half), half)
        dots = [builder.extract_element(sums, number(row)) for row in range(4)]
        dots = _add_products(builder, dots, *data, (whole, width, number(1)))
        return context.make_tuple(builder, signature.return_type, dots)

    floats = types.float32
    return types.UniTuple(floats, 4)(floats[::1], floats[:, ::1], types.int64), emit


def _add_products(builder: Any, sums: list[Any], vector: Any, rows: list[Any], columns: Any) -> Any:
    """Adds each row's products over a range of columns to its sum: a float, or lanes of them."""
    totals = [cgutils.alloca_once_value(builder, each) for each in sums]
    with cgutils.for_range_slice(builder, *columns) as (column, _):
        values, *others = (
            builder.load(builder.bitcast(builder.gep(data, [column]), totals[0].type), align=4)
            for data in (vector, *rows)
        )
        for other, total in zip(others, totals, strict=True):
            product = builder.fmul(values, other, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
    return [builder.load(total) for total in totals]


def _interleave(builder: Any, x: Any, y: Any) -> Any:
    """For each run of four lanes: x₀ + x₂, y₀ + y₂, x₁ + x₃, y₁ + y₃."""
    lanes = [run + lane for run in range(0, _LANES, 4) for lane in (0, _LANES, 1, _LANES + 1)]
    return _add_lanes(builder, x, y, lanes, 2)


def _add_lanes(builder: Any, x: Any, y: Any, lanes: Sequence[int], step: int) -> Any:
    """With x and y laid end to end, each of `lanes` plus the lane that is `step` further on."""
    order = ir.VectorType(cgutils.int32_t, len(lanes))
    near = builder.shuffle_vector(x, y, order(list(lanes)))
    far = builder.shuffle_vector(x, y, order([lane + step for lane in lanes]))
    return builder.fadd(near, far)


four_dots = intrinsic(_four_dots)
