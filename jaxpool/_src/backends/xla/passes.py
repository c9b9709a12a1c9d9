"""A *pass* is a reduction over windows that XLA compiles to one loop.

Every pass goes both ways. `fold` computes a *term* for each tap of a window, and combines the terms
into that window's output. `unfold` is its transpose: it computes a term for each window that holds
a cell, and combines those into that cell.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.backends.plain.tables import combine_rows
from jaxpool._src.geometry.reshaping import dilate, resize
from jaxpool._src.geometry.tables import cells_of, windows_on
from jaxpool._src.geometry.window import Axis, Sliding
from jaxpool._src.numerics.monoids import Monoid

# Called with the tap's number (or an array of them), and then the arrays' values at that tap.
Term: TypeAlias = Callable[..., Array]

# Tap numbers within a block of up to this many cells are constants, which XLA folds into the loop.
_CONSTANT_TAPS = 64


class Padded(NamedTuple):
    """An array as a pass reads it.

    Attributes:
        array: The values.
        fill: What is read outside the array. It must make the term the identity.
        test: If given, the term gets `test(value, *outputs)` in place of each real value.
    """

    array: Array
    fill: np.ndarray
    test: Callable[..., Array] | None = None

    def read(self, values: Array, outputs: Sequence[Array]) -> Array:
        return values if self.test is None else self.test(values, *outputs)

    def strided(
        self, reads: dict[int, range], reach: dict[int, range], outputs: Sequence[Array] = ()
    ) -> Array:
        """The values at `reads`, one of several slices that together cover `reach`."""
        x = self.array
        shape = _resized(x.shape, {dim: len(part) for dim, part in reads.items()})
        real = {dim: _within(part, x.shape[dim]) for dim, part in reads.items()}
        if not all(real.values()):
            return jnp.full(shape, self.fill)
        lows = {dim: max(-part.start, 0) for dim, part in reach.items()}
        sizes = {dim: low + max(reach[dim].stop, x.shape[dim]) for dim, low in lows.items()}
        volumes = [math.prod(form[dim] for dim in reads) for form in (x.shape, shape)]
        if x.dtype.itemsize >= 4 or math.prod(sizes.values()) > 3 * max(volumes):
            # Padding each slice fuses, where a padded input would be written out first.
            cells = {dim: reads[dim][part.start : part.stop] for dim, part in real.items()}
            values = self.read(_cut(x, cells), [_cut(y, real) for y in outputs])
            return _embed(values, real, shape, self.fill)

        # AVX2 has no masked loads of narrow types, so fused padding would keep the loop from
        # vectorising. All slices share one padded copy instead, unless that would be large.
        inside = {dim: range(low, low + x.shape[dim]) for dim, low in lows.items()}
        fill = self.fill if self.test is None else np.zeros((), x.dtype)
        # The copy is made of the bits, since XLA would widen bfloat16 to pad it.
        bits = np.dtype(f"u{x.dtype.itemsize}") if x.dtype == jnp.bfloat16 else x.dtype
        padded = _embed(x.view(bits), inside, _resized(x.shape, sizes), fill.view(bits))
        cells = {d: range(r.start + lows[d], r.stop + lows[d], r.step) for d, r in reads.items()}
        values = self.read(_cut(padded, cells).view(x.dtype), outputs)
        if self.test is None:
            return values
        is_real = _embed(_cut(jnp.ones(shape, bool), real), real, shape, False)
        return jnp.where(is_real, values, self.fill)


def _step(part: range) -> int:
    # The partitioner picks the wrong element for a slice of one that has a stride.
    return part.step if len(part) > 1 else 1


def _cut(x: Array, parts: dict[int, range]) -> Array:
    """One strided slice along several axes."""
    starts, limits, strides = [0] * x.ndim, list(x.shape), [1] * x.ndim
    for dim, part in parts.items():
        starts[dim], limits[dim], strides[dim] = part.start, part[-1] + 1, _step(part)
    return lax.slice(x, starts, limits, strides)


def _embed(
    x: Array, parts: dict[int, range], shape: Sequence[int], fill: np.ndarray | float
) -> Array:
    """An array of `shape` that holds `x` at `parts`, and `fill` around it."""
    config = [(0, 0, 0)] * x.ndim
    for dim, part in parts.items():
        x = dilate(x, dim, _step(part), fill)
        config[dim] = (part.start, shape[dim] - 1 - part[-1], 0)
    return lax.pad(x, np.asarray(fill, x.dtype), config) if any(map(any, config)) else x


def _within(positions: range, size: int) -> range:
    """Which of `positions`, by their order, lie in `[0, size)`."""
    before = (range(positions.start, min(positions.stop, end), positions.step) for end in (0, size))
    return range(*map(len, before))


def _resized(shape: Sequence[int], sizes: dict[int, int]) -> tuple[int, ...]:
    return tuple(sizes.get(dim, size) for dim, size in enumerate(shape, -len(shape)))


def _split(shape: Sequence[int], pairs: dict[int, tuple[int, int]]) -> tuple[int, ...]:
    """`shape`, with each of the given axes replaced by two."""
    dims = enumerate(shape, -len(shape))
    return tuple(size for dim, old in dims for size in pairs.get(dim, (old,)))


def _block_step(axis: Sliding) -> int:
    """The length of the *blocks* that `unfold` cuts an axis into: one for each window's start."""
    return axis.size if axis.out == 1 else axis.stride


def _shift_range(axis: Sliding) -> range:
    step = _block_step(axis)
    return range(-axis.low // step, (axis.span - 1 - axis.low) // step + 1)


def shift_count(axis: Sliding) -> int:
    """How many blocks the taps of one window fall into."""
    return min(axis.kernel, len(_shift_range(axis)))


def _block_shifts(axis: Sliding) -> Sequence[int]:
    """For each block that window `i` has taps in, how far it lies from block `i`."""
    if axis.dilation <= _block_step(axis):
        return _shift_range(axis)
    offsets = range(-axis.low, axis.span - axis.low, axis.dilation)
    return [offset // _block_step(axis) for offset in offsets]


@dataclass(frozen=True)
class Slices:
    """Sliding windows with few taps: one strided slice for each."""

    axes: dict[int, Sliding]

    @property
    def cells(self) -> int:
        return math.prod(axis.kernel for axis in self.axes.values())

    @property
    def interleaves(self) -> bool:
        """Whether `unfold` gives several blocks of several cells."""
        return any(axis.stride > 1 for axis in self.axes.values())

    @property
    def _inner_dims(self) -> list[int]:
        """Where the second half of each axis lies, once all are split in two."""
        return [dim - sum(other > dim for other in self.axes) for dim in self.axes]

    def _reads(self) -> Iterator[dict[int, range]]:
        """For each tap, the positions that it reads along each axis."""
        firsts = [range(-a.low, a.span - a.low, a.dilation) for a in self.axes.values()]
        for offsets in itertools.product(*firsts):
            yield {
                dim: range(offset, offset + axis.out * axis.stride, axis.stride)
                for (dim, axis), offset in zip(self.axes.items(), offsets, strict=True)
            }

    def fold(
        self, term: Term, monoid: Monoid, inputs: Sequence[Padded], outputs: Sequence[Array] = ()
    ) -> Array:
        """`term` gets the values of `inputs` at the tap, and those of `outputs` at the window."""
        taps = enumerate(self.taps(inputs, outputs))
        return functools.reduce(monoid.combine, [term(i, *tap, *outputs) for i, tap in taps])

    def taps(self, inputs: Sequence[Padded], outputs: Sequence[Array] = ()) -> list[list[Array]]:
        """For each tap, the values of `inputs` there."""
        reach = {dim: range(-a.low, a.size + a.beyond) for dim, a in self.axes.items()}
        return [[x.strided(reads, reach, outputs) for x in inputs] for reads in self._reads()]

    def unfold(
        self, term: Term, monoid: Monoid, outputs: Sequence[Padded], inputs: Sequence[Array] = ()
    ) -> Array:
        """Gives the input as blocks of one stride each, which `merge` joins.

        The cells of a block lie in the same few windows, as different taps. So one term serves all
        taps that are the same number of blocks from their window, and nothing is scattered. The
        term must give the identity for the tap number -1, which marks cells outside the window.
        It gets the values of `outputs` at the window, and those of `inputs` at the cell.
        """
        blocks = {
            dim: (-(-axis.size // _block_step(axis)), min(_block_step(axis), axis.size))
            for dim, axis in self.axes.items()
        }
        shape = _split(outputs[0].array.shape, blocks)
        shifts = {dim: _block_shifts(axis) for dim, axis in self.axes.items()}
        reach = {dim: range(-s[-1], blocks[dim][0] - s[0]) for dim, s in shifts.items()}
        for dim, (count, length) in blocks.items():
            inputs = [resize(x, dim, 0, count * length, 0) for x in inputs]
        inputs = [x.reshape(shape) for x in inputs]
        terms = []
        for chosen in itertools.product(*shifts.values()):
            number, real, reads = np.zeros((1,) * len(shape), np.int32), np.True_, {}
            for dim, inner, shift in zip(self.axes, self._inner_dims, chosen, strict=True):
                axis, (count, length) = self.axes[dim], blocks[dim]
                cell = (np if length <= _CONSTANT_TAPS else jnp).arange(length, dtype=np.int32)
                cell = cell.reshape(*[1] * (len(shape) + inner), -1, *[1] * (-inner - 1))
                tap, between = divmod(cell + (shift * _block_step(axis) + axis.low), axis.dilation)
                number = number * axis.kernel + tap
                real = real & (between == 0) & (tap >= 0) & (tap < axis.kernel)
                reads[dim] = range(-shift, count - shift)
            values = [jnp.expand_dims(y.strided(reads, reach), self._inner_dims) for y in outputs]
            number = (number + 1) * real.astype(np.int32) - 1
            terms.append(term(number, *(jnp.broadcast_to(y, shape) for y in values), *inputs))
        return functools.reduce(monoid.combine, terms)

    def merge(self, blocks: Array) -> Array:
        """Joins the blocks that `unfold` gives."""
        for dim in reversed(self.axes):
            blocks = lax.collapse(blocks, blocks.ndim + dim - 1, blocks.ndim + dim + 1)
        return _cut(blocks, {dim: range(axis.size) for dim, axis in self.axes.items()})


@dataclass(frozen=True)
class Shifts(Slices):
    """`Slices` without a reshape. The partitioner can reshape only an evenly divided axis."""

    @property
    def interleaves(self) -> bool:
        return False

    def unfold(
        self, term: Term, monoid: Monoid, outputs: Sequence[Padded], inputs: Sequence[Array] = ()
    ) -> Array:
        """Moves each tap's terms to their cells with interior padding."""
        sizes = {dim: axis.size for dim, axis in self.axes.items()}
        shape = _resized(outputs[0].array.shape, sizes)
        terms = []
        for number, reads in enumerate(self._reads()):
            # Negative padding would crop too, but it aborts the partitioner.
            real = {dim: _within(part, sizes[dim]) for dim, part in reads.items()}
            if all(real.values()):
                cells = {dim: reads[dim][part.start : part.stop] for dim, part in real.items()}
                values = [_cut(y.array, real) for y in outputs] + [_cut(x, cells) for x in inputs]
                value = term(np.array(number), *values)
                terms.append(_embed(value, cells, shape, monoid.identity))
        return functools.reduce(monoid.combine, terms or [jnp.full(shape, monoid.identity)])

    def merge(self, blocks: Array) -> Array:
        return blocks


@dataclass(frozen=True)
class Tiles(Slices):
    """Windows that lie side by side, however long: a reshape gives their taps axes of their own."""

    def fold(
        self, term: Term, monoid: Monoid, inputs: Sequence[Padded], outputs: Sequence[Array] = ()
    ) -> Array:
        pairs = {dim: (axis.out, axis.kernel) for dim, axis in self.axes.items()}
        shape = _split(inputs[0].array.shape, pairs)
        tap_dims = [len(shape) + dim for dim in self._inner_dims]

        windows = [jnp.broadcast_to(jnp.expand_dims(y, tap_dims), shape) for y in outputs]

        def tile(x: Array, fill: np.ndarray | float) -> Array:
            for dim, axis in self.axes.items():
                x = resize(x, dim, axis.low, axis.out * axis.kernel, fill)
            return x.reshape(_split(x.shape, pairs))

        def tiled(x: Padded) -> Array:
            if x.test is None:
                return tile(x.array, x.fill)
            is_real = tile(jnp.ones(x.array.shape, bool), False)
            return jnp.where(is_real, x.read(tile(x.array, 0), windows), x.fill)

        number = jnp.zeros(shape, np.int32)
        for dim, axis in zip(tap_dims, self.axes.values(), strict=True):
            number = number * axis.kernel + lax.broadcasted_iota(np.int32, shape, dim)
        return monoid.over(term(number, *map(tiled, inputs), *windows), tap_dims)


@dataclass(frozen=True)
class Gathers:
    """Windows along one axis that slices do not suit, read through a table of positions.

    Those are adaptive bins, and long windows that lie mostly in the padding.
    """

    dim: int
    axis: Axis
    interleaves = False

    @property
    def cells(self) -> int:
        return self.axis.kernel

    def fold(
        self, term: Term, monoid: Monoid, inputs: Sequence[Padded], outputs: Sequence[Array] = ()
    ) -> Array:
        def tested(tap: Array, *values: Array) -> Array:
            aligned = values[len(inputs) :]
            read = [x.read(value, aligned) for x, value in zip(inputs, values, strict=False)]
            return term(tap, *read, *aligned)

        arrays = [x.array for x in inputs]
        return combine_rows(cells_of(self.axis), self.dim, tested, monoid, arrays, outputs)

    def unfold(
        self, term: Term, monoid: Monoid, outputs: Sequence[Padded], inputs: Sequence[Array] = ()
    ) -> Array:
        arrays = [y.array for y in outputs]
        return combine_rows(windows_on(self.axis), self.dim, term, monoid, arrays, inputs)

    def merge(self, blocks: Array) -> Array:
        return blocks


Pass: TypeAlias = Slices | Gathers
