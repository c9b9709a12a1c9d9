"""Segments, as windows that hold every cell and keep their own."""

import math
from dataclasses import dataclass

import numpy as np

from oracle.result import Planes, widen
from oracle.windows import Window, Windows


def for_each_channel(array, x, layout):
    """Ids or weights, with a channel axis if they have none."""
    array = np.asarray(array)
    return (
        array
        if array.ndim in (0, x.ndim)
        else np.expand_dims(array, -1 if layout == "channels_last" else 1)
    )


class Segments(Windows):
    """The input has one batch axis."""

    def __init__(self, x, segment_ids, num_segments, layout="channels_last"):
        super().__init__(x, Planes(x.shape, x.ndim - 2, layout), [range(num_segments)])
        self.ids = self.rows(for_each_channel(segment_ids, x, layout), -1)[:, :-1]

    def __iter__(self):
        for segment in range(self.outs[0]):
            kept = self.ids == segment
            values = np.where(kept, self.values[:, :-1], self.values.dtype.type(0))
            yield Window(np.arange(math.prod(self.planes.sizes)), 0, values, kept)


@dataclass
class Softmax:
    """What `Result` offers. The Jacobian of a softmax is symmetric."""

    segments: Segments

    def _each(self, function, *arrays):
        planes = self.segments.planes
        rows, result = [planes.rows(widen(a)) for a in arrays], np.zeros(self.segments.ids.shape)
        for _, _, values, kept in self.segments:
            with np.errstate(all="ignore"):
                values = np.where(kept, values, -np.inf)
                top = values.max(axis=1, keepdims=True)
                powers = np.exp(values - np.where(top == -np.inf, 0, top))
                y = powers / np.where(top == -np.inf, 1, powers.sum(axis=1, keepdims=True))
                result = np.where(kept, function(y, *(np.where(kept, r, 0) for r in rows)), result)
        return planes.array(result, planes.sizes)

    @property
    def values(self):
        return self._each(lambda y: y)

    @property
    def taps(self):
        return self.segments.ids.shape[1]

    def tangent(self, direction, absolute=False):
        sign, direction = (1, np.abs(direction)) if absolute else (-1, direction)
        return self._each(lambda y, d: y * (d + sign * (y * d).sum(1, keepdims=True)), direction)

    gradient = tangent
