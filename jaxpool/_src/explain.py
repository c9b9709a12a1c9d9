"""Tells which implementation serves a call."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxpool._src.arguments import public, type_error
from jaxpool._src.lowering.dispatch import Choice, Record, recording


class Explanation(tuple[Choice, ...]):
    """The choices made for a call, one for each distinct operation. It prints as a short report."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "no pooling happens in this call"


@public
def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Tells which implementation serves `function(*args, **kwargs)`, and why not another.

    The call is lowered for the devices that hold its arguments, but not compiled or run.

    Args:
        function: A jaxpool function, or anything that calls some: a model, or its gradient.
        *args: Its arguments. JAX arrays, `jax.ShapeDtypeStruct`s and NumPy arrays are traced, and
            all else is static; so give geometry and scales as Python numbers or tuples.
        **kwargs: Its keyword arguments, treated alike.

    Returns:
        A tuple with an entry for each distinct operation. Each has the attributes
        `function`, `operation`, `implementation` and `passed_over`, a dict of the other
        implementations and the reason against each.

    Examples:
        >>> x = jnp.ones((8, 8, 3), jnp.int32)
        >>> [choice] = jaxpool.explain(jaxpool.max_pool2d, x, 2)
        >>> choice.implementation, sorted(choice.passed_over)
        ('xla', ['native', 'reference'])
    """
    if not callable(function):
        raise type_error(
            f"function must be callable, got {type(function).__name__}. Pass the function and its "
            "arguments apart, as in explain(jaxpool.max_pool2d, x, 2)."
        )
    leaves, structure = jax.tree.flatten((args, kwargs))
    kinds = (jax.Array, np.ndarray, jax.ShapeDtypeStruct)
    traced = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, kinds)}

    def call(arrays: dict[int, Any]) -> Any:
        args, kwargs = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | arrays).values())
        return function(*args, **kwargs)

    record = Record()
    with recording(record):
        jax.jit(call).lower(traced)
    return Explanation({str(choice): choice for choice in record.choices}.values())
