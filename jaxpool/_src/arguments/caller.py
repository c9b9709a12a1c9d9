"""The public name by which a function was called, which its errors start with."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from jaxpool._src.replay import remembered

# A TypeVar rather than a ParamSpec: editors then show the real signature.
F = TypeVar("F", bound=Callable[..., Any])

# What Python says about a call written for another library, and how to write it here.
_HABITS = {
    "'return_indices'": "Indices come from the functions whose names end in _with_indices.",
    "'strides'": "It is stride here, and defaults to kernel_size rather than to 1.",
    "'window_shape'": "It is kernel_size here.",
    "'pool_size'": "It is kernel_size here.",
    "'data_format'": "It is layout here.",
    "'input'": "It is x here.",
    "'norm_type'": "It is p here.",
    "'output_ratio'": "Pass output_size instead.",
    "max_unpool()": "It takes (values, indices, output_size=...), and no window.",
    " given": "The other arguments go by keyword.",
}


class FixedRank(NamedTuple):
    """The `layout` that a name such as `max_pool2d` passes on: the user's own, and the rank."""

    layout: object
    rank: int


_current: ContextVar[str] = ContextVar("jaxpool_caller")
caller_name = _current.get


@contextlib.contextmanager
def calling(name: str) -> Iterator[None]:
    """Makes `name` the start of the errors that are raised inside."""
    token = _current.set(name)
    try:
        yield
    finally:
        _current.reset(token)


def public(function: F) -> F:
    """Marks a function of the `jaxpool` namespace."""
    return _named(function, function.__name__, None)


def with_fixed_ranks(namespace: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    """For each alias such as `max_pool2d`, its function with that number of spatial axes."""
    fixed = {}
    for name, function in namespace.items():
        if match := re.search(r"(?:pool|softmax)(\d)d", name):
            rank = int(match[1])
            fixed[name] = _named(inspect.unwrap(function), name, rank)
            axes = "1 spatial axis" if rank == 1 else f"{rank} spatial axes"
            summary = f"`{function.__name__}` over {axes}."
            fixed[name].__doc__ = f"{summary}\n\n{inspect.getdoc(function)}"
    return fixed


def _named(function: F, name: str, rank: int | None) -> F:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if rank is not None:
            kwargs["layout"] = FixedRank(kwargs.get("layout"), rank)
        try:
            with calling(name):
                return function(*args, **kwargs)
        except TypeError as error:
            # Python reports a wrong argument list under the name of the plain function.
            message = str(error)
            if message.startswith(f"{function.__name__}()"):
                hints = [hint for sign, hint in _HABITS.items() if sign in message]
                # Newer versions of Python may end with a question of their own.
                stop = "." if hints and not message.endswith("?") else ""
                renamed = name + message.removeprefix(function.__name__) + stop
                error.args = (" ".join([renamed, *hints]),)
            raise

    # Pickles then refer to `jaxpool.<name>`, which outlives any private module.
    call.__module__ = "jaxpool"
    call.__name__ = call.__qualname__ = name
    return cast(F, remembered(call))


def value_error(message: str) -> ValueError:
    return ValueError(f"{caller_name()}: {message}")


def type_error(message: str) -> TypeError:
    return TypeError(f"{caller_name()}: {message}")
