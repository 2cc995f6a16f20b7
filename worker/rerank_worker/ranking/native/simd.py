"""Four dot products at once.

LLVM vectorises a plain loop too, but adds up the lanes of each product on its own. For short
vectors that takes longer than the multiplying.
"""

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
        sums = _add_pairs(builder, _add_pairs(builder, a, b), _add_pairs(builder, c, d))
        while sums.type.count > 4:
            sums = _add_pairs(builder, sums)
        dots = [builder.extract_element(sums, number(row)) for row in range(4)]
        dots = _add_products(builder, dots, *data, (whole, width, number(1)))
        return context.make_tuple(builder, signature.return_type, dots)

    floats = types.float32
    return types.UniTuple(floats, 4)(floats[::1], floats[:, ::1], types.int64), emit


def _add_products(builder: Any, sums: list[Any], vector: Any, rows: list[Any], columns: Any) -> Any:
    """Adds each row's products over a range of columns to its sum, as many at once as that holds."""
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


def _add_pairs(builder: Any, *vectors: Any) -> Any:
    """The sums of neighbouring lanes, in one vector or in two that are laid end to end."""
    lanes = range(sum(vector.type.count for vector in vectors))
    order = ir.VectorType(cgutils.int32_t, len(lanes) // 2)
    evens, odds = (
        builder.shuffle_vector(vectors[0], vectors[-1], order(list(lanes[at::2]))) for at in (0, 1)
    )
    return builder.fadd(evens, odds)


four_dots = intrinsic(_four_dots)
