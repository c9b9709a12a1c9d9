"""Which implementation the user asks for."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jaxpool._src.arguments.caller import caller_name, public, value_error
from jaxpool._src.arguments.static import choice
from jaxpool._src.lowering.dispatch import IMPLEMENTATIONS, Request, default


def as_request(implementation: Any) -> Request:
    named = choice("implementation", implementation, IMPLEMENTATIONS)
    return Request(caller_name(), named or default.value)


@public
def default_implementation(name: str | None) -> contextlib.AbstractContextManager[None]:
    """Sets what `implementation=None` means, inside a `with` block and in this thread.

    A function that was jitted before is traced again. A call that names an implementation keeps it.

    Args:
        name: `"lax"` for JAX's own primitives alone, which tools that read a jaxpr need;
            `"reduce_window"` for the forms that LiteRT's converter knows; `"xla"` for tuned pure
            JAX; `"reference"` for the plain definitions; or None for the fastest.

    Returns:
        A context manager.

    Examples:
        >>> model = jax.jit(lambda x: jaxpool.avg_pool2d(x, 2))
        >>> with jaxpool.default_implementation("lax"):
        ...     print(jaxpool.explain(model, jnp.ones((4, 4, 3)))[0].implementation)
        lax
    """
    if isinstance(name, str) and name.lower() == "native":
        raise value_error(
            '"native" cannot be the default, because the kernels do not serve every call. None '
            "uses them wherever they are fastest."
        )
    return _using(choice("name", name, [known for known in IMPLEMENTATIONS if known != "native"]))


@contextlib.contextmanager
def _using(name: str | None) -> Iterator[None]:
    with default(name):
        yield
