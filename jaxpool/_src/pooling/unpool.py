"""Max unpooling."""

from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import arguments as args, operations as ops
from jaxpool._src.arguments import PerAxis, public, type_error, value_error
from jaxpool._src.geometry.window import Plane
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.primitive import apply
from jaxpool._src.staging import staged


@staged
def _max_unpool(values: Array, indices: Array, *, plane: Plane, request: Request) -> Array:
    return apply(request, ops.Place(plane), values, indices)


@public
def max_unpool(
    values: ArrayLike,
    indices: ArrayLike,
    *,
    output_size: PerAxis,
    axis: PerAxis | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """Writes pooled values back where they came from, with zeros elsewhere.

    Of several values with one index the last wins, and only it gets a gradient. Indices that are
    out of range, -1 among them, are dropped.

    Args:
        values: The pooled values, of shape `(*batch, *spatial, C)`, or `(*batch, C, *spatial)` for
            channels first.
        indices: Integers of the same shape. Each is a row-major position in its own spatial plane
            of the result, as `max_pool_with_indices` gives them.
        output_size: The result's spatial shape, usually that of the array that was pooled.
        axis: The pooled axes, in the array's order, in place of a `layout`. All others stay.
        layout: `"channels_last"` (the default), `"channels_first"`, or letters such as `"NCHW"`,
            which also give the number of spatial axes. Without `C`, there is no channel axis.
        implementation: The name of an implementation, such as `"native"` for the CPU kernels or
            `"xla"` for pure JAX. None picks the fastest.

    Returns:
        An array with the layout and dtype of `values`.

    Examples:
        >>> values, indices = jaxpool.max_pool_with_indices(jnp.arange(1, 6)[:, None], (2,))
        >>> jaxpool.max_unpool(values, indices, output_size=(5,))[:, 0].tolist()
        [0, 2, 0, 4, 0]
    """
    values, indices = args.as_input("values", values), args.as_operand("indices", indices)
    if indices.dtype.kind not in "iu":
        raise type_error(
            f"indices must be integers, got {indices.dtype}. The order is (values, indices)."
        )
    if indices.shape != values.shape:
        raise value_error(
            f"indices has shape {indices.shape}, but must have that of values, {values.shape}."
        )
    wanted = args.per_axis("output_size", output_size, args.dimension)
    pooled = args.as_filled_plane(
        values, args.as_layout(layout, axis), "values", output_size=wanted
    )
    plane = Plane(tuple(args.for_each_axis(wanted, pooled.rank)), pooled.dims)
    args.require_countable(plane.sizes, pooled.sizes)
    indices = args.as_ids("indices", indices)
    return _max_unpool(values, indices, plane=plane, request=args.as_request(implementation))
