"""Reductions along one axis that gather their terms through a `Table`."""

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._src.geometry.cells import along, masked
from jaxpool._src.geometry.symbolic import int32, is_static
from jaxpool._src.geometry.tables import Entries, Table
from jaxpool._src.numerics.monoids import Monoid

# More terms than this compile slowly, and run no faster than a reduction.
_UNROLLED = 16


def combine_rows(
    table: Table,
    dim: int,
    term: Callable[..., Array],
    monoid: Monoid,
    gathered: Sequence[Array],
    aligned: Sequence[Array] = (),
) -> Array:
    """Combines the terms of each column's real entries.

    Args:
        table: Says where to read.
        dim: The axis that it is for, counted from the end.
        term: Gets an entry's tap, the values of `gathered` there, and those of `aligned`.
        monoid: Combines the terms.
        gathered: Arrays that are read at the entries' positions.
        aligned: Arrays with one value for each column.
    """
    ndim, length = gathered[0].ndim, gathered[0].shape[dim]

    def terms(entries: Entries, others: Sequence[Array]) -> Array:
        values = [_take(x, entries.position, dim) for x in gathered]
        real, *arrays = jnp.broadcast_arrays(along(entries.real, dim, ndim), *values, *others)
        tap = along(jnp.broadcast_to(entries.tap, entries.real.shape), dim, ndim)
        return masked(term(tap, *arrays), real, monoid.identity)

    def rows(first: Array, count: int) -> Array:
        numbers = first + lax.broadcasted_iota(np.int32, (count, 1), 0)
        stacked = terms(table.at(numbers), [jnp.expand_dims(y, dim - 1) for y in aligned])
        return monoid.over(stacked, [ndim + dim])

    if not is_static(table.rows, table.columns, length):
        return rows(int32(0), table.rows)
    # Rows are gathered in batches that are about as large as the input and the result together, or
    # an eighth of that if their values will be widened.
    widens = monoid.identity.dtype.itemsize > gathered[0].dtype.itemsize
    batch = min(length // (table.columns * (8 if widens else 1)) + 2, table.rows)
    if table.rows <= _UNROLLED:
        each = [terms(table.at(int32(row)), aligned) for row in range(table.rows)]
        return functools.reduce(monoid.combine, each)
    total = rows(int32(0), batch)
    if batch == table.rows:
        return total

    def add(total: Array, first: Array) -> tuple[Array, None]:
        return monoid.combine(total, rows(first, batch)), None

    return lax.scan(add, total, (lax.iota(np.int32, (table.rows - 1) // batch) + 1) * batch)[0]


def _take(x: Array, positions: Array, dim: int) -> Array:
    # XLA's CPU compiler would widen all of a bfloat16 array to gather from it.
    if x.dtype == jnp.bfloat16:
        return _take(x.view(np.uint16), positions, dim).view(x.dtype)
    return jnp.take(x, positions, axis=dim, mode="clip")


def reduce_table(x: Array, dim: int, table: Table, monoid: Monoid) -> Array:
    """Combines the values of `x` that each column lists, in the dtype of the monoid."""
    return combine_rows(
        table, dim, lambda _, value: value.astype(monoid.identity.dtype), monoid, [x]
    )
