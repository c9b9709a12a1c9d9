"""Results, gradients and communication on eight simulated CPU devices."""

import functools
import random
import re
from pathlib import Path

import catalogue
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import LARGE_CALLS as CALLS, LARGE_SHAPE, by_axis, each_name, image
from comparison import Call, assert_step, lightly_optimized, training_step
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

import jaxpool

pytestmark = [pytest.mark.slow, pytest.mark.lightly_optimized]

BY_EXAMPLE = P("a", None, None, "b")
BY_POSITION = P(None, "a", "b", None)
axis_types = pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)


def mesh_of(kind):
    return jax.make_mesh((4, 2), ("a", "b"), axis_types=(kind, kind), devices=jax.devices("cpu"))


def sharded(x, kind, spec):
    return jax.device_put(x, NamedSharding(mesh_of(kind), spec))


def assert_close(got, wanted):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


def step_of(name, implementation=None):
    return training_step(CALLS[name].values_function(implementation))


def collectives(compiled):
    kinds = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    return set(re.findall(rf" ({kinds})(?:-start)?\(", compiled.as_text()))


def run(function, x, **arrays):
    compiled = lightly_optimized(function).lower(x, **arrays).compile()
    return compiled(x, **arrays), collectives(compiled)


def specs_of(call, spec):
    """Splits each array option along the axes that it shares with the input."""
    return {name: P(*by_axis(array, spec)) for name, array in call.arrays.items()}


def run_sharded(name, kind, spec):
    """Checks a training step against the oracle, and gives its results and its collectives."""
    call = CALLS[name]
    arrays = {k: sharded(call.arrays[k], kind, s) for k, s in specs_of(call, spec).items()}
    got, used = run(step_of(name), sharded(image(), kind, spec), **arrays)
    assert_step(call, image(), got)
    return got, used


QUICK = ("max", "avg_clamped", "unpool")
every_call = each_name(CALLS, QUICK)


def every_call_and_axis_type(explicit):
    """Explicit axes become automatic ones in one place, so only a few calls meet both types."""
    cases = [
        pytest.param(name, kind, id=f"{name}-{kind}", marks=[pytest.mark.quick] * (name in QUICK))
        for name in CALLS
        for kind in (AxisType.Auto, AxisType.Explicit)
        if name in QUICK or (kind is AxisType.Explicit) == (name in explicit)
    ]
    return pytest.mark.parametrize(("name", "kind"), cases)


@every_call_and_axis_type(explicit=CALLS)
def test_batch_and_channel_sharding_needs_no_communication(name, kind):
    # tests/backends/test_box_loops.py checks that these send only a scalar.
    agree_on_a_loop = name in ("roi_align", "roi_max", "pyramid_adaptive")
    assert run_sharded(name, kind, BY_EXAMPLE)[1] == ({"all-reduce"} if agree_on_a_loop else set())


@every_call_and_axis_type(explicit=catalogue.CALLS)
def test_spatial_sharding_gives_the_same_and_sliding_windows_exchange_only_halos(name, kind):
    got, used = run_sharded(name, kind, BY_POSITION)
    if CALLS[name].slides:
        assert used <= {"collective-permute"}
        # The gradient through integers is a constant zero, which has no sharding to inherit.
        for y in got[:1] if name == "quantized" else got:
            assert y.addressable_shards[0].data.size * 8 == y.size


@pytest.mark.parametrize(
    "call",
    [
        lambda x: jaxpool.max_pool2d(x, 3, 2),
        lambda x: jaxpool.max_pool2d(x, (11, 3)),
        lambda x: jaxpool.avg_pool2d(x, 3, ceil_mode=True),
    ],
)
def test_an_output_that_does_not_divide_evenly_still_exchanges_only_halos(call):
    # JAX would replicate such an output to return it, so only the gradient is returned.
    gradient = jax.grad(lambda x: (call(x) ** 2).sum())
    got, used = run(gradient, sharded(image(), AxisType.Auto, BY_POSITION))
    assert_close(got, gradient(image()))
    assert used == {"collective-permute"}


@pytest.mark.parametrize("name", ["max", "max_long", "adaptive_max"])
def test_forward_mode_and_second_order(name):
    def slopes(x):
        return jax.jvp(step_of(name), (x,), (x * x,))[1]

    got, used = run(slopes, sharded(image(), AxisType.Auto, BY_POSITION))
    assert_close(got, jax.jit(slopes)(image()))
    assert not CALLS[name].slides or used == {"collective-permute"}


def short_shards():
    """Windows with padding, strides and gaps that are as long as a shard, or longer."""
    # A tap that is real in one window only.
    yield 8, 2, 9, (2, 1), 1
    yield 16, 5, 3, (0, 11), 5
    yield 20, 5, 3, (0, 2), 5
    # One padded window, and edges wider than a shard around strided cells.
    yield 8, 9, 7, (1, 0), 1
    yield 8, 5, 3, (11, 5), 1
    choose = random.Random(0).choice
    for _ in range(10):
        size, kernel, dilation = choose([4, 8, 20]), choose([2, 3, 5, 12]), choose([1, 1, 2, 5])
        low = choose([0, 1, 5])
        high = max(choose([0, 2, 11]), dilation * (kernel - 1) + 1 - size - low)
        yield size, kernel, choose([1, 2, 3, 7]), (low, high), dilation


@pytest.mark.parametrize(("size", "kernel", "stride", "padding", "dilation"), list(short_shards()))
@pytest.mark.parametrize("implementation", ["xla", "reference"])
def test_short_shards(size, kernel, stride, padding, dilation, implementation):
    window = {"kernel_size": (kernel,), "stride": stride, "padding": [padding]}
    window |= {"dilation": dilation, "ceil_mode": True}
    calls = [Call(name, 1, window) for name in ("max_pool", "avg_pool")]
    steps = [training_step(call.function(implementation)) for call in calls]
    x = np.random.default_rng(0).permutation(2 * size).reshape(1, size, 2).astype(np.float32)
    split = sharded(x, AxisType.Auto, P(None, "a"))
    results = lightly_optimized(lambda x: [step(x) for step in steps])(split)
    for call, got in zip(calls, results, strict=True):
        assert_step(call, x, got)


@axis_types
def test_channels_first_volumes_keep_nan_across_shards(kind):
    x = image((2, 3, 32, 32, 32))
    x[1, 2, 7:9, 15, 3] = np.nan
    step = training_step(lambda x: jaxpool.max_pool3d(x, 3, 2, 1, layout="NCDHW"))
    got, used = run(step, sharded(x, kind, P("b", None, "a")))
    assert_close(got, step(x))
    assert np.isnan(got[0]).any()
    assert used == {"collective-permute"}


@axis_types
def test_the_reference_can_be_sharded(kind):
    got, _ = run(step_of("max", "reference"), sharded(image(), kind, BY_POSITION))
    assert_step(CALLS["max"], image(), got)


@pytest.mark.quick
def test_explicit_sharding_carries_over_eagerly_and_under_vmap():
    x = sharded(image(), AxisType.Explicit, P("a", "b"))
    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        for step in (step_of("max"), jax.vmap(step_of("max"))):
            got = step(x)
            assert {jax.typeof(y).sharding.spec for y in got} == {P("a", "b", None, None)}
            assert_step(CALLS["max"], image(), got)
        assert jax.typeof(jaxpool.global_avg_pool2d(x)).sharding.spec == P("a", None)


def test_a_sharded_mask_or_a_key_works_with_explicit_axes():
    x, mask = image(), image((*LARGE_SHAPE[:3], 1), seed=1) > 0
    masked = functools.partial(jaxpool.avg_pool2d, kernel_size=2)
    split_x, split_mask = (sharded(y, AxisType.Explicit, P("a")) for y in (x, mask))
    for operands in ((split_x, mask), (split_x, split_mask), (x, split_mask)):
        assert_close(masked(operands[0], mask=operands[1]), masked(x, mask=mask))
    drawn = jax.jit(lambda x: jaxpool.fractional_max_pool2d(x, 2, 9, key=jax.random.key(0)))
    assert_close(drawn(split_x), drawn(x))


def test_an_explicit_axis_that_does_not_divide_the_output_is_explained():
    x = sharded(image(), AxisType.Explicit, BY_POSITION)
    with pytest.raises(ValueError, match=r"max_pool2d: axis 1 .* 4 ways .* size 31.*reshard"):
        jaxpool.max_pool2d(x, 3, 2)


def mapped_step(call, mesh, spec, **options):
    """A training step around a `shard_map` that splits examples or channels."""
    pool = call.values_function()
    y = jax.eval_shape(pool, image())
    mapped = jax.shard_map(
        lambda x, arrays: pool(x, **arrays),
        mesh=mesh,
        in_specs=(spec, specs_of(call, spec)),
        out_specs=P(spec[0], *[None] * (y.ndim - 2), spec[-1]),
        **options,
    )
    return training_step(lambda x, **arrays: mapped(x, arrays))


@every_call
def test_inside_shard_map(name):
    call = CALLS[name]
    step = mapped_step(call, mesh_of(AxisType.Auto), BY_EXAMPLE)
    got, used = run(step, sharded(image(), AxisType.Auto, BY_EXAMPLE), **call.arrays)
    assert_step(call, image(), got)
    assert not used


@each_name(["max", "global_max", "lp", "avg_clamped", "unpool"], quick=["max"])
def test_gradient_around_a_partly_manual_shard_map(name):
    call, mesh, kind = CALLS[name], mesh_of(AxisType.Explicit), AxisType.Explicit
    step = mapped_step(call, mesh, P("a", None, None, None), axis_names={"a"})
    arrays = {k: sharded(call.arrays[k], kind, s) for k, s in specs_of(call, BY_EXAMPLE).items()}
    with jax.set_mesh(mesh):
        got, _ = run(step, sharded(image(), kind, BY_EXAMPLE), **arrays)
    assert_step(call, image(), got)


@pytest.mark.fully_optimized
@pytest.mark.parametrize("masked", [False, True])
def test_the_average_of_equal_numbers_is_exact(masked):
    x = sharded(np.ones((4, 2, 100, 2), np.float32), AxisType.Auto, BY_EXAMPLE)
    mask = np.ones((1, 1, 100, 1), bool) if masked else None
    assert (np.asarray(jaxpool.avg_pool2d(x, (1, 41), mask=mask)) == 1).all()


@pytest.mark.quick
@pytest.mark.parametrize(
    "call",
    [
        lambda x, other: jaxpool.max_pool2d(x, 2, mask=other > 0),
        lambda x, other: jaxpool.avg_pool2d(x, 2, mask=other > 0),
        lambda x, other: jaxpool.max_unpool2d(x, other.astype(int), output_size=3),
    ],
)
def test_a_replicated_operand_gets_its_gradient_summed_over_shards(call):
    x, other = image((1, 4, 4, 2)), image((4, 4, 4, 2), seed=1)
    mapped = jax.shard_map(
        call, mesh=mesh_of(AxisType.Auto), in_specs=(P(), P("a")), out_specs=P("a")
    )
    got = jax.jit(training_step(lambda x: mapped(x, other)))(x)
    assert_close(got, training_step(lambda x: call(jnp.broadcast_to(x, other.shape), other))(x))


@each_name(["max", "avg_clamped", "lp", "quantized", "global_max", "fractional", "unpool"])
def test_inside_pmap(name):
    step = jax.pmap(step_of(name), devices=jax.devices("cpu"))
    assert_step(CALLS[name], image(), step(image(), **CALLS[name].arrays))


@pytest.mark.quick
def test_kernels_serve_shard_map_but_not_a_partitioned_program(native):
    x, mesh = sharded(image(), AxisType.Auto, P("a")), mesh_of(AxisType.Auto)
    pool = CALLS["max"].function()

    def served_by(function):
        return [choice.implementation for choice in jaxpool.explain(function, x)]

    specs = {"mesh": mesh, "in_specs": P("a"), "out_specs": P("a")}
    assert served_by(pool) == ["xla"]
    assert served_by(jax.shard_map(pool, **specs)) == ["native"]
    assert served_by(jax.jit(jax.shard_map(pool, axis_names={"a"}, **specs))) == ["xla"]
    with pytest.raises(NotImplementedError, match=r"max_pool.*cannot partition"):
        CALLS["max"].function("native")(x)


@pytest.mark.fully_optimized
def test_memory_on_each_device_is_what_the_manual_says():
    from examples import sharded_volume

    manual = (Path(__file__).parents[2] / "docs" / "sharding.md").read_text("utf-8")
    *_, two, four, eight = map(int, re.findall(r"\d+", re.search("MiB on each.*", manual)[0]))
    for count, promised in {2: two, 4: four, 8: eight}.items():
        used = sharded_volume.bytes_per_device((1, 128, 128, 128, 4), count)
        assert round(used / 2**20) <= promised


def test_the_example_runs(tmp_path, capsys):
    from examples import sharded_volume

    sharded_volume.main(["--size", "32", "--out", str(tmp_path)])
    assert "collectives: collective-permute\n" in capsys.readouterr().out
    assert (tmp_path / "volume_pool.jaxexport").stat().st_size > 0


def test_a_list_of_boxes_that_does_not_divide_among_the_shards_of_the_batch():
    x = image((4, 5, 4, 3))
    boxes = catalogue.CALLS["roi_max"].arrays["boxes"].reshape(6, 4)[:5]

    def pool(x):
        return jaxpool.roi_max_pool(x, boxes, 2, batch_indices=np.array([3, 0, -1, 2, 2]))

    mesh = jax.make_mesh((2,), ("a",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    step = lightly_optimized(training_step(pool))
    for a, b in zip(step(jax.device_put(x, NamedSharding(mesh, P("a")))), step(x), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6)
