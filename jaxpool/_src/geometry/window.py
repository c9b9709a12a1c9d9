"""Where each window lies, and how many cells it holds.

A *cell* is a position in the input's spatial axes. A *tap* is a position within a window, and the
taps of a window are numbered in row-major order. Everything here is frozen and hashable, so it can
be a static argument of `jax.jit`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from jaxpool._src.geometry.symbolic import is_static

Shape: TypeAlias = tuple[int, ...]

# What a window's sum is divided by: a fixed number, its count of real cells, or its count of real
# and padding cells. A count of 0 is taken as 1.
Divisor: TypeAlias = int | Literal["real", "padded"]

PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular", "symmetric"]


@dataclass(frozen=True)
class Sliding:
    """Evenly spaced windows: tap `j` of window `i` is at `i * stride - low + j * dilation`.

    `out` is stored because ceil mode lets the last window overhang the `high` padding. Padding is
    empty, unless `mode` says what it holds. It then takes part like any cell: a mask is padded like
    the values, and a zero of the mode `"zeros"` is never masked. An axis without padding has no
    mode, and in a window either all axes with padding have one, or none does.
    """

    size: int
    out: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    low: int = 0
    high: int = 0
    mode: PaddingMode | None = None

    @classmethod
    def over_all(cls, size: int) -> "Sliding":
        """One window that is the whole axis."""
        return cls(size, 1, size)

    @classmethod
    def unchanged(cls, size: int) -> "Sliding":
        """Windows of one cell each, which leave the axis as it is."""
        return cls(size, size, 1)

    @property
    def span(self) -> int:
        """The distance from a window's first tap to just past its last."""
        return self.dilation * (self.kernel - 1) + 1

    @property
    def beyond(self) -> int:
        """How far the last window reaches past the input; negative if it stops short."""
        return (self.out - 1) * self.stride + self.span - self.low - self.size

    @property
    def whole(self) -> bool:
        """Whether there is one window, made of exactly the input's cells."""
        return (self.out, self.kernel, self.dilation, self.low) == (1, self.size, 1, 0)

    def taps(self, first: int, stop: int) -> "Sliding":
        """The same windows, with only these of their taps."""
        return replace(self, kernel=stop - first, low=self.low - first * self.dilation)

    def factored(self, length: int, block: int, count: int) -> tuple["Sliding", "Sliding"]:
        """Short windows of `length` taps, and long ones that read `count` such, `block` apart."""
        apart = block * self.dilation
        step = math.gcd(0 if self.out == 1 else self.stride, apart)
        long = Sliding(0, self.out, count, max(self.stride // step, 1), apart // step)
        needed = (long.out - 1) * long.stride + long.span
        short = Sliding(self.size, needed, length, step, self.dilation, self.low)
        return short, replace(long, size=needed)


@dataclass(frozen=True)
class Bins:
    """Adaptive bins: bin `i` is `[floor(i * size / out), ceil((i + 1) * size / out))`."""

    size: int
    out: int
    dilation = 1
    mode = None

    @cached_property
    def kernel(self) -> int:
        """The length of the longest bin, or a bound on it if a size is symbolic."""
        if not is_static(self.size, self.out):
            return self.size // self.out + 2
        worst_offset = self.out - math.gcd(self.size, self.out)
        return -(-(self.size + worst_offset) // self.out)


Axis: TypeAlias = Sliding | Bins


def adaptive_axis(size: int, out: int) -> Sliding | Bins:
    """Adaptive bins, as sliding windows where they are all alike."""
    if out == 1:
        return Sliding.over_all(size)
    if out == size:
        return Sliding.unchanged(size)
    if is_static(size) and size % out == 0:
        return Sliding(size, out, size // out, size // out)
    return Bins(size, out)


@dataclass(frozen=True)
class Plane:
    """The spatial axes of an array. All its other axes are pooled apart from one another.

    Attributes:
        sizes: Their sizes.
        dims: Where they are, in rising order. They are counted from the end, so that batch axes do
            not matter. A back end gets only planes whose axes are `adjacent`.
    """

    sizes: Shape
    dims: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def trailing(self) -> int:
        """The number of axes after the spatial ones, which all count as channels."""
        return -1 - self.dims[-1]

    @property
    def adjacent(self) -> bool:
        return self.dims == spatial_dims(self.rank, self.trailing)

    @property
    def channels_last(self) -> bool:
        return self.trailing > 0

    @property
    def channel_dim(self) -> int:
        """Where the channels are, in a layout that has exactly one axis for them."""
        return -1 if self.channels_last else -self.rank - 1

    def at(self, dims: tuple[int, ...]) -> Self:
        """The same plane, in other axes of an array."""
        return replace(self, dims=dims)

    def with_spatial(self, shape: Shape, spatial: Shape) -> Shape:
        """`shape`, with the size of each spatial axis replaced."""
        sizes = dict(zip(self.dims, spatial, strict=True))
        return tuple(sizes.get(dim, size) for dim, size in enumerate(shape, -len(shape)))

    def others(self, shape: Shape) -> Shape:
        """`shape`, without its spatial axes."""
        return tuple(size for dim, size in enumerate(shape, -len(shape)) if dim not in self.dims)


@dataclass(frozen=True)
class Window(Plane):
    """A plane, and the windows along each of its axes."""

    axes: tuple[Axis, ...]

    def __init__(self, axes: Iterable[Axis], dims: tuple[int, ...]) -> None:
        object.__setattr__(self, "axes", tuple(axes))
        super().__init__(tuple(axis.size for axis in self.axes), dims)

    def at(self, dims: tuple[int, ...]) -> Self:
        return type(self)(self.axes, dims)

    @property
    def has_modes(self) -> bool:
        """Whether the padding holds something."""
        return any(axis.mode for axis in self.axes)

    def without_zeros(self) -> "Window":
        """The windows for a sum, to which padded zeros are the same as empty padding."""
        if {axis.mode for axis in self.axes} - {None} != {"zeros"}:
            return self
        return Window([replace(axis, mode=None) for axis in self.sliding.values()], self.dims)

    @property
    def sliding(self) -> dict[int, Sliding]:
        """The axes of a window that has no bins, keyed by their dimension in the array."""
        axes = {dim: axis for dim, axis in self.by_dim.items() if isinstance(axis, Sliding)}
        assert len(axes) == self.rank
        return axes

    @property
    def whole(self) -> bool:
        """Whether there is one window, made of exactly the plane's cells."""
        return all(isinstance(axis, Sliding) and axis.whole for axis in self.axes)

    @property
    def by_dim(self) -> dict[int, Axis]:
        """The axes, keyed by their dimension in the array."""
        return dict(zip(self.dims, self.axes, strict=True))

    @property
    def outs(self) -> Shape:
        return tuple(axis.out for axis in self.axes)

    @property
    def kernels(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def cells(self) -> int:
        """The number of taps in the largest window."""
        return math.prod(self.kernels)

    @property
    def winner_dtype(self) -> np.dtype:
        """The dtype of a *winner*, which is the number of the tap that a window has chosen.

        The dtype's largest value, `no_winner`, marks a window that had nothing to choose from.
        """
        if isinstance(self.cells, int):
            for dtype in (np.uint8, np.uint16):
                if self.cells <= np.iinfo(dtype).max:
                    return np.dtype(dtype)
        return np.dtype(np.int32)

    @property
    def no_winner(self) -> np.ndarray:
        return np.array(np.iinfo(self.winner_dtype).max, self.winner_dtype)


def spatial_dims(rank: int, trailing: int) -> tuple[int, ...]:
    """Adjacent spatial axes, with `trailing` axes after them, as negative axis numbers."""
    return tuple(range(-rank - trailing, -trailing))
