"""The values of a pool together with its derivatives, as one row for each spatial plane."""

import math
from dataclasses import dataclass

import numpy as np


def widen(array):
    array = np.asarray(array)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


class Planes:
    """Converts between arrays in a layout and matrices with one row for each spatial plane."""

    def __init__(self, shape, rank, layout):
        self.last = {"channels_last": True, "channels_first": False}[layout]
        first_form = (
            (*shape[: -rank - 1], shape[-1], *shape[-rank - 1 : -1]) if self.last else shape
        )
        self.lead, self.sizes = first_form[:-rank], first_form[-rank:]

    def rows(self, array):
        array = np.asarray(array)
        if self.last:
            array = np.moveaxis(array, -1, len(self.lead) - 1)
        return array.reshape(math.prod(self.lead), math.prod(array.shape[len(self.lead) :]))

    def array(self, rows, spatial):
        array = rows.reshape(*self.lead, *spatial)
        return np.moveaxis(array, len(self.lead) - 1, -1) if self.last else array


@dataclass
class Result:
    """Values, and the derivative of each output by each cell that it reads."""

    planes: Planes
    outs: tuple
    value_rows: np.ndarray
    # For each output: the cells that it reads, and their weights. Both broadcast to (planes, taps).
    slopes: list
    index_rows: np.ndarray | None = None
    # Where a value or a slope is itself a sum that may cancel, the sum of the sizes of its terms.
    size_rows: np.ndarray | None = None
    slope_sizes: list | None = None

    @property
    def values(self):
        return self.planes.array(self.value_rows, self.outs)

    @property
    def indices(self):
        return self.planes.array(self.index_rows, self.outs)

    @property
    def taps(self):
        return max(weights.shape[-1] for _, weights in self.slopes)

    @np.errstate(invalid="ignore")
    def tangent(self, direction, absolute=False):
        """The directional derivative, or the sum of its terms' sizes if `absolute`."""
        direction = self.planes.rows(widen(direction))
        planes = np.arange(len(direction))[:, None]
        result = np.zeros(self.value_rows.shape, float if absolute else direction.dtype)
        for out, (cells, weights) in enumerate(self._slopes(absolute)):
            result[:, out] = _terms(weights, direction[planes, cells], absolute).sum(axis=1)
        return self.planes.array(result, self.outs)

    @np.errstate(invalid="ignore")
    def gradient(self, cotangent, absolute=False):
        """The transposed derivative, or the sum of its terms' sizes if `absolute`."""
        cotangent = self.planes.rows(widen(cotangent))
        planes = np.arange(len(cotangent))[:, None]
        shape = len(cotangent), math.prod(self.planes.sizes)
        result = np.zeros(shape, float if absolute else cotangent.dtype)
        for out, (cells, weights) in enumerate(self._slopes(absolute)):
            # With a padding mode, one window may read a cell several times.
            np.add.at(result, (planes, cells), _terms(weights, cotangent[:, out, None], absolute))
        return self.planes.array(result, self.planes.sizes)

    def _slopes(self, absolute):
        return self.slope_sizes if absolute and self.slope_sizes else self.slopes


def _terms(weights, factors, absolute):
    terms = np.where(weights == 0, 0, weights * factors)
    return np.abs(terms) if absolute else terms
