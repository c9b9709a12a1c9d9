"""Checks of segment ids."""

from jaxpool._src.arguments.arrays import Operand, require_broadcast
from jaxpool._src.arguments.caller import value_error
from jaxpool._src.arguments.layout import Layout, as_filled_plane, describe, require_countable
from jaxpool._src.arguments.regions import _batch_shape


def segment_rank(x: Operand, form: Layout, **per_cell: Operand | None) -> int:
    """The rank, once the arrays with one entry for each cell are known to fit `x`."""
    sizes = as_filled_plane(x, form).sizes
    rank = len(sizes)
    require_countable(sizes)
    shape = (*_batch_shape(x, rank, form), *sizes)
    for name, array in per_cell.items():
        if array is None:
            continue
        if array.ndim != len(shape) or array.shape[-rank:] != sizes:
            raise value_error(
                f"{name} has shape {array.shape}, but needs the shape of x without its channel "
                f"axis, {shape}. Batch axes may have size 1. {describe(x, rank, form)}"
            )
        require_broadcast(name, array, shape, "Each batch axis has the size of x's, or 1.")
    return rank
