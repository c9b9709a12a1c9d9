"""One cache for all public functions, which lets a repeated call outside `jit` skip its checks.

A public function ends in a call of a jitted one. If that call got the user's arrays as they were,
and no check looked at their values, then it depends only on their types and on the other arguments.
It is recorded, and is made again at once when those are the same.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._src.lowering.dispatch import default

F = TypeVar("F", bound=Callable[..., Any])

# A function forgets all its calls once it holds this many.
_REMEMBERED = 512
_PLAIN = (int, bool, str, type(None))


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Any


@dataclass
class _Recording:
    """The last jitted call that has returned, and the arrays whose values were read."""

    call: _Call | None = None
    read: list[object] = field(default_factory=list)


_recording: ContextVar[_Recording | None] = ContextVar("jaxpool_recording", default=None)


def recorded(function: F) -> F:
    """Marks a jitted function in which a public one may end. Its arrays come by position."""

    def call(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        if recording := _recording.get():
            recording.call = _Call(function, arguments, options, result)
        return result

    return cast(F, call)


def note_read(array: object) -> None:
    """Says that a check has looked at the values of `array`, and must do so in every call."""
    if recording := _recording.get():
        recording.read.append(array)


def remembered(function: F) -> F:
    """Gives a public function the cache."""
    replays: dict[object, Callable[[list[jax.Array]], Any] | None] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        arrays: list[jax.Array] = []
        try:
            given = _frozen((*arguments, *options.values()), arrays)
        except LookupError:
            given = None
        if given is None:
            return function(*arguments, **options)
        # jax2onnx swaps the functions of `jax.numpy` while it converts.
        key = given, *options, default.value, jax.config.jax_enable_x64, jnp.where  # type: ignore[attr-defined,unused-ignore]
        nested = _recording.get() is not None
        if not nested and (replay := replays.get(key)):
            return replay(arrays)
        if nested or key in replays:
            return function(*arguments, **options)
        token = _recording.set(recording := _Recording())
        try:
            result = function(*arguments, **options)
        finally:
            _recording.reset(token)
        if len(replays) >= _REMEMBERED:
            replays.clear()
        replays[key] = _replay(recording, arrays, result)
        return result

    return cast(F, call)


def _frozen(value: Any, arrays: list[jax.Array]) -> object:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0.

    Arrays stand for their types, and go to `arrays`. It raises LookupError for a value that cannot
    be part of a key, such as a tracer.
    """
    kind = type(value)
    if kind in _PLAIN:
        return kind, value
    if isinstance(value, tuple | list):
        return kind, *[_frozen(entry, arrays) for entry in value]
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        arrays.append(value)
        return value.shape, value.dtype
    if isinstance(value, float | np.number):
        return kind, np.array(value).tobytes()
    if isinstance(value, np.dtype | type):
        return kind, value
    raise LookupError


def _replay(
    recording: _Recording, arrays: list[jax.Array], result: Any
) -> Callable[[list[jax.Array]], Any] | None:
    """The recorded call as a function of the user's arrays, if it is the whole of what happened."""
    if recording.call is None or recording.call.result is not result:
        return None
    function, arguments, options, _ = recording.call
    leaves, structure = jax.tree.flatten(arguments)
    numbers = {id(array): number for number, array in enumerate(arrays)}
    passed = {id(leaf) for leaf in leaves if isinstance(leaf, jax.Array)}
    if (
        len(numbers) < len(arrays)
        or passed != set(numbers)
        or passed & set(map(id, recording.read))
    ):
        return None
    # The user's arrays are not kept alive.
    slots = [(numbers[id(x)], None) if id(x) in numbers else (None, x) for x in leaves]

    def replay(arrays: list[jax.Array]) -> Any:
        filled = [constant if number is None else arrays[number] for number, constant in slots]
        return function(*jax.tree.unflatten(structure, filled), **options)

    return replay
