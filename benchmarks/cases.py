"""A row in one layout and mode, its inputs, and what a contender for it looks like."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks.rows import Row, Shape

LAYOUTS = ("last", "first")
MODES = ("forward", "training")
SCALE, ZERO_POINT = 0.05, 128
LP_POWER = 2


@dataclass(frozen=True)
class Case:
    """A row, channels `"last"` or `"first"`, run `"forward"` or as a `"training"` step."""

    group: str
    row: Row
    layout: str
    mode: str

    @property
    def last(self) -> bool:
        return self.layout == "last"

    @property
    def training(self) -> bool:
        return self.mode == "training"

    def arrange(self, batch: Any, channels: Any, spatial: Sequence[Any]) -> tuple[Any, ...]:
        """Puts one entry for each axis in the order of this layout."""
        return (batch, *spatial, channels) if self.last else (batch, channels, *spatial)

    @property
    def input_shape(self) -> Shape:
        return self.arrange(*self.row.shape[:2], self.row.sizes)

    @property
    def output_shape(self) -> Shape:
        return self.arrange(*self.row.shape[:2], self.row.outs)


@dataclass(frozen=True)
class Inputs:
    """The arrays of a case, in its layout. `extra` is a mask, indices or samples."""

    x: np.ndarray
    cotangent: np.ndarray | None
    extra: np.ndarray | None


@dataclass(frozen=True)
class Contender:
    """Something ready to be timed.

    Attributes:
        name: Contenders that share a name are variants, and the fastest one counts.
        run: Makes one call and waits for it.
        read: Turns what `run` returned into arrays in the case's layout: the values, then any
            indices, then any gradients. None for a yardstick, which computes something else.
        region: The part of each array that has to agree with the other contenders'.
        costs: What was measured apart from time.
    """

    name: str
    run: Callable[[], Any]
    read: Callable[[Any], list[np.ndarray]] | None = None
    region: Any = ...
    costs: dict[str, float] = field(default_factory=dict)


@functools.cache
def _distinct_values() -> np.ndarray:
    # The count is prime, so repeating the values puts no tie within a window in either layout.
    values = np.linspace(-1, 1, 1_000_003, dtype=np.float32)
    return np.random.default_rng(0).permutation(values)


def noise(shape: Shape, dtype: str, offset: int = 0) -> np.ndarray:
    """Returns uniform noise, tiled from one draw because drawing takes longer than pooling."""
    values = np.roll(_distinct_values(), offset)
    if dtype == "uint8":
        values = (values + 1) * 127.9
    return np.resize(values.astype(jnp.dtype(dtype)), shape)


def make_inputs(case: Case) -> Inputs:
    """Returns the same arrays each time for the same case."""
    row = case.row
    cotangent = noise(case.output_shape, row.dtype, offset=1000) if case.training else None
    extra = None
    if row.masked:
        extra = _filler_mask(case)
    elif row.op == "max_unpool":
        extra = _winner_indices(case)
    elif row.op == "fractional_max_pool":
        extra = np.random.default_rng(0).random((*row.shape[:2], row.rank), np.float32)
    return Inputs(noise(case.input_shape, row.dtype), cotangent, extra)


def _filler_mask(case: Case) -> np.ndarray:
    """Keeps a corner of each example, from half of each axis up to the whole."""
    batch, sizes = case.row.shape[0], case.row.sizes
    mask = np.zeros((batch, *sizes), bool)
    for example, share in enumerate(np.linspace(0.5, 1, batch)):
        corner = [slice(math.ceil(share * size)) for size in sizes]
        mask[(example, *corner)] = True
    return mask.reshape(case.arrange(batch, 1, sizes))


def _winner_indices(case: Case) -> np.ndarray:
    """Picks a random cell in each window, as pooling without overlap would."""
    row = case.row
    rng = np.random.default_rng(0)
    positions = []
    for grid, size, out in zip(np.indices(row.sizes), row.sizes, row.outs, strict=True):
        stride = out // size
        starts = stride * grid.reshape(case.arrange(1, 1, row.sizes))
        positions.append(starts + rng.integers(stride, size=case.input_shape))
    return np.ravel_multi_index(positions, row.outs).astype(np.int32)
