"""Boxes in pure JAX: the forms that a GPU gets, the lengths of loops, and inexact division."""

import functools
import itertools
import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import regions_oracle
from comparison import assert_same, lightly_optimized, sample, training_step
from disturbed import disturbed_division
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

import jaxpool
from jaxpool._src import operations as ops
from jaxpool._src.backends import xla
from jaxpool._src.backends.protocol import Target
from jaxpool._src.backends.xla.boxes import work
from jaxpool._src.geometry.boxes import Grid, Slope, neighbours, range_table, sample_table

pytestmark = [pytest.mark.slow, pytest.mark.lightly_optimized]

GPU_RULES = xla.rules(Target(("cuda",)))


def as_on_a_gpu(operation, *operands):
    """Runs the form for a GPU here. The last result is the number of turns of each loop."""
    turns = []

    def counting(condition, body, start):
        count, end = while_loop(
            lambda both: condition(both[1]), lambda both: (both[0] + 1, body(both[1])), (0, start)
        )
        turns.append(count)
        return end

    while_loop = lax.while_loop
    with mock.patch.object(lax, "while_loop", counting):
        return *GPU_RULES[type(operation)].compute(operation, *operands), turns


def aligned(grid, ratio, x, boxes):
    """The result, the gradient for that result as the cotangent, and the turns."""
    images, operation = jnp.zeros(len(boxes), np.int32), ops.BoxSum(grid, ratio, (Slope.NONE,) * 2)
    table = sample_table([grid], images, boxes, ratio, True)
    y, forward = as_on_a_gpu(operation, x, table, images)
    dx, backward = as_on_a_gpu(operation.transposed(), y, table, images)
    return y, dx, forward + backward


def maxima(grid, x, boxes):
    table, images = range_table(grid, boxes), jnp.zeros(len(boxes), np.int32)
    return as_on_a_gpu(ops.BoxMax(grid, with_winners=True), x, table, images)


def small_boxes(count, sizes):
    rng = np.random.default_rng(0)
    low = rng.uniform(0, np.array(sizes[::-1]) - 12, (count, 2))
    return np.hstack([low, low + rng.uniform(1, 12, low.shape)]).astype(np.float32)


def test_the_forms_for_a_gpu_match_the_oracle():
    """Ties and NaN meet within a tile, between the tiles of a turn, and between turns."""
    grid, boxes = Grid((17, 19), (-3, -2), (2, 3), 1), small_boxes(9, (17, 19))
    boxes[2], boxes[5], boxes[6] = (0, 0, 19, 17), (-40, -30, 44, 50), (30, 30, 40, 40)
    x, ties = sample((1, 17, 19, 2)), sample((1, 17, 19, 8), kind="special")
    ties[..., 0], ties[..., 1], ties[0, ::5, ::4, 2] = -np.inf, x[..., 0].round(), np.nan

    @lightly_optimized
    def run(x, ties, boxes):
        return [aligned(grid, ratio, x, boxes) for ratio in (0, 2)], maxima(grid, ties, boxes)

    sums, (y, winners, _) = jax.device_get(run(x, ties, boxes))
    arguments = boxes, grid.outs, [0] * 9
    for ratio, (actual, dx, turns) in zip((0, 2), sums, strict=True):
        expected = regions_oracle.roi_align(x, *arguments, actual, 1, ratio, True)
        np.testing.assert_allclose(actual, expected[0], atol=1e-6)
        np.testing.assert_allclose(dx, expected[1], atol=1e-6)
        assert len(turns) == (0 if ratio else 2)
    cells = np.broadcast_to(np.arange(1, 324).reshape(1, 17, 19, 1), ties.shape)
    assert_same(y, regions_oracle.roi_max_pool(ties, *arguments, 0 * winners)[0])
    assert_same(
        winners + 1, regions_oracle.roi_max_pool(ties, *arguments, 0 * winners, read=cells)[0]
    )


@pytest.mark.parametrize("count", [1, 600])
def test_a_large_box_costs_its_own_turns_and_no_others(count):
    grid, x = Grid((140, 190), (-3, -2), (7, 7), 1), np.ones((1, 140, 190, 1), np.float32)
    run, boxes = (
        lightly_optimized(functools.partial(maxima, grid, x)),
        small_boxes(count, (140, 190)),
    )

    def turns(*first):
        [number] = run(np.vstack([np.float32(first), boxes[1:]]))[-1]
        return int(number)

    assert turns(3, 3, 9, 9) <= 2
    for large in [(0, 0, 189, 139), (-1e4, -1e4, 1e4, 1e4)]:
        assert turns(*large) <= (36 if count == 1 else 4)


def test_each_tile_is_visited_once_and_turns_are_full():
    """So the turns grow in proportion to the boxes. Those of three examples are all different."""
    rng, length = np.random.default_rng(0), 5
    counts = [rng.integers(0, 4, (3, 40, out)) * (rng.random((3, 40, 1)) < 0.7) for out in (2, 3)]
    counts[0][2] = 0

    def visit(turn, state):
        (rows, columns), (down, across) = turn.bins, turn.tiles
        place = turn.boxes[:, None, None], rows[..., None], columns[:, None]
        real = turn.real[:, None, None].astype(np.int32)
        seen = state[0].at[*place, down[..., None], across[:, None]].add(real, mode="drop")
        return seen, state[1] + real.sum(), state[2] + 1

    state = np.zeros((3, 40, 2, 3, 3, 3), np.int32), *np.zeros((2, 3), np.int32)
    seen, items, turns = lightly_optimized(lambda *a: work.in_turns(a, length, visit, state))(
        *counts
    )
    rows, columns = (np.arange(3) < count[..., None] for count in counts)
    wanted = rows[:, :, :, None, :, None] & columns[:, :, None, :, None, :]
    assert (np.asarray(seen)[wanted] == 1).all()
    assert (items <= (counts[0].max(-1) * counts[1].max(-1)).sum(-1)).all()
    assert turns[0] == -(-items.max() // length)


def test_a_bin_that_lasts_for_many_turns_is_added_up_accurately():
    """In a cache this small, a turn has two items."""
    x = np.full((20_000, 1), 0.1, np.float32)
    boxes = np.array([[3, 9], [0, 20_000], [5, 15_000]], np.float32)
    with mock.patch.object(xla.boxes.tiles, "_CACHED", 2):
        y = jaxpool.roi_align(x, boxes, 1, aligned=True, implementation="xla")
    np.testing.assert_allclose(y, 0.1, rtol=1e-6)


@pytest.mark.parametrize("pool", [jaxpool.roi_align, jaxpool.roi_max_pool])
def test_devices_that_share_a_batch_agree_on_one_scalar_for_each_loop(pool):
    mesh = jax.make_mesh((2,), ("a",), (AxisType.Auto,), devices=jax.devices("cpu")[:2])
    split = NamedSharding(mesh, P("a"))
    x, boxes = (jax.ShapeDtypeStruct(s, "f", sharding=split) for s in [(2, 9, 1), (2, 5, 2)])
    step = training_step(lambda x, boxes: pool(x, boxes, 2))
    assert {choice.implementation for choice in jaxpool.explain(step, x, boxes=boxes)} == {"xla"}
    text = lightly_optimized(step).lower(x, boxes=boxes).compile().as_text()
    sent = re.findall(r"= (\S+) (?:all-\w+|collective-\w+|reduce-scatter)(?:-\w+)*\(", text)
    assert len(sent) == (2 if pool is jaxpool.roi_align else 1)
    assert all(shape.endswith("[]") for shape in sent)


def test_edges_samples_and_levels_do_not_depend_on_how_a_device_divides():
    """Whole corners put many edges and samples exactly on a cell's or the image's bound."""
    boxes = np.array([*itertools.product(range(-9, 3), range(3, 64))], np.float32)
    grid, images = Grid((20,), (-2,), (7,), 1), np.zeros(len(boxes), np.int32)

    def decisions(boxes):
        found = [range_table(grid, boxes)]
        for ratio in (0, 3):
            table = sample_table([grid], images, boxes, ratio, True)
            pairs = neighbours(table[:, :, None], jnp.arange(11), jnp.int32(20), Slope.NONE, ratio)
            found += [table, *((cells, weights != 0) for cells, weights in pairs)]
        features = [jnp.full((1, 1), level, np.float32) for level in (1, 100, 10_000)]
        options = {
            "spatial_scales": [2**-7, 2**-8, 2**-9],
            "canonical_level": 8,
            "sampling_ratio": 1,
        }
        y = jaxpool.multiscale_roi_align(features, boxes, 1, canonical_scale=21, **options)
        return jax.tree.leaves([found, y.round()])

    expected = jax.device_get(lightly_optimized(decisions)(boxes))
    with disturbed_division():
        for actual, wanted in zip(lightly_optimized(decisions)(boxes), expected, strict=True):
            assert_same(actual, wanted)
