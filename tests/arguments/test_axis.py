"""`axis` pools the named axes as a layout pools the same axes at the end."""

import jax
import numpy as np
import pytest
from catalogue import CALLS, X
from comparison import IMPLEMENTATIONS, lightly_optimized, require, training_step

import jaxpool

# An order for the axes `(N, H, W, C, 2)`, and where `H` and `W` then are.
ARRANGEMENTS = {
    "trailing": ((0, 1, 2, 3, 4), (1, -3)),
    "apart": ((1, 0, 3, 2, 4), [np.int64(0), 3]),
}
NAMES = [name for name, call in CALLS.items() if not call.name.startswith(("roi", "seg", "multi"))]


def arranged(array, order):
    """`(N, H, W, C)` with one more axis, along which all is the same, in the given order."""
    return np.transpose(np.asarray(array)[..., None], order)


@pytest.mark.parametrize(("turn", "name"), list(enumerate(NAMES)), ids=NAMES)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_axis_gives_the_results_and_gradients_of_a_layout(name, turn, arrangement):
    call, (order, axis) = CALLS[name], ARRANGEMENTS[arrangement]
    # The calls take turns with the implementations.
    choices = [None, *(how for how in IMPLEMENTATIONS if how != "native")]
    implementation = choices[(turn + (arrangement == "apart")) % len(choices)]
    require(implementation)
    arrays = {key: arranged(v, order) if v.ndim == 4 else v for key, v in call.arrays.items()}
    if "samples" in arrays:
        arrays["samples"] = arrays["samples"][:, :, None]
    x = np.concatenate([arranged(X, order)] * 2, -1)
    if "indices" in arrays:
        arrays["indices"] = np.broadcast_to(arrays["indices"], x.shape)

    def everything(call, x, arrays):
        step = training_step(call.values_function(implementation))(x, **arrays)
        return jax.tree.leaves((step, call.function(implementation)(x, **arrays)))

    expected, actual = lightly_optimized(
        lambda: (
            everything(call, X, call.arrays),
            everything(call.with_options(axis=axis), x, arrays),
        )
    )()
    for y, like in zip(actual, expected, strict=True):
        wanted = np.concatenate([arranged(like, order)] * 2, -1)
        np.testing.assert_allclose(y, wanted, rtol=2e-5, atol=2e-6, strict=True)


def test_a_global_pool_drops_its_axes():
    x = np.arange(120.0, dtype="f").reshape(2, 3, 4, 5)
    assert np.array_equal(jaxpool.global_max_pool(x, axis=(0, 2)), x.max((0, 2)))
    assert jaxpool.global_moments_pool1d(x, axis=-1, keepdims=True).mean.shape == (2, 3, 4, 1)


def test_a_mask_for_each_head_reaches_the_kernels(native):
    x = np.random.default_rng(0).normal(size=(2, 8, 3, 4)).astype("f")
    mask = x[..., :1] > 0
    y = jaxpool.sum_pool(x, 2, axis=1, mask=mask, implementation="native")
    np.testing.assert_allclose(y, (x * mask).reshape(2, 4, 2, 3, 4).sum(2), atol=1e-6)


def test_a_zero_point_for_each_head_reaches_the_kernels(native):
    x, zero = np.full((2, 1, 3, 4), 100, np.uint8), np.array([[0], [10], [20]])
    y = jaxpool.quantized_avg_pool(
        x, 2, 1, [(1, 0)], zero_point=zero, axis=1, implementation="native"
    )
    assert np.array_equal(y, np.broadcast_to(50 + zero // 2, x.shape))


def test_adjacent_axes_reach_the_kernels_without_a_copy(native):
    pool = jax.jit(lambda keys: jaxpool.avg_pool(keys, 64, axis=1))
    compiled = pool.lower(jax.ShapeDtypeStruct((2, 256, 4, 16), "bfloat16")).compile()
    assert "custom-call" in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.parametrize("axis", [1, (0, 2)])
@pytest.mark.parametrize("name", ["avg_pool", "max_pool", "median_pool", "blur_pool"])
def test_sharded_heads_do_not_communicate(name, axis):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu"), (4, 2)), ("a", "b"))
    spec = jax.P(None, None, "a", "b") if axis == 1 else jax.P(None, "a", None, "b")
    x = jax.ShapeDtypeStruct((8, 16, 8, 4), "f", sharding=jax.NamedSharding(mesh, spec))
    step = training_step(lambda x: getattr(jaxpool, name)(x, 2, axis=axis))
    text = lightly_optimized(step).lower(x).compile().as_text()
    assert not any(word in text for word in ("all-gather", "all-reduce", "all-to-all", "permute"))


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"axis": 1, "layout": "BTC"}, ValueError, "cannot go with layout='BTC'"),
        ({"axis": (2, 1)}, ValueError, r"own order, as axis=\(1, 2\)"),
        ({"axis": (1, -3)}, ValueError, "each axis once"),
        ({"axis": 4}, ValueError, "out of range"),
        ({"axis": ()}, ValueError, "is empty"),
        ({"axis": 1.0}, TypeError, "axis takes integers"),
        ({"axis": 1, "stride": (1, 1)}, ValueError, "axis gives 1, stride gives 2"),
        ({"axis": 1, "output_min": np.zeros((5, 1, 1))}, ValueError, "cannot vary along"),
        ({"axis": 1, "mask": np.ones((2, 5), bool)}, ValueError, r"mask\[..., None, None\]"),
        ({"layout": "HW", "mask": np.ones((4, 3), bool)}, ValueError, r"mask\[None, None\]"),
        ({"layout": "NCHW", "weights": np.ones((2, 4, 3))}, ValueError, r"weights\[:, None\]"),
        ({"layout": "BTC", "padding": 0, "dilation": 9}, ValueError, r"name it, as in axis=1\.$"),
    ],
)
def test_refusals(options, error, says):
    with pytest.raises(error, match=f"^avg_pool: .*{says}"):
        jaxpool.avg_pool(np.ones((2, 5, 4, 3), "f"), 2, **options)


def test_a_runtime_is_not_emulated_along_an_axis():
    with pytest.raises(ValueError, match="cannot go with emulate"):
        jaxpool.quantized_avg_pool(
            np.ones((4, 4), "u1"), 2, zero_point=0, axis=(0, 1), emulate="torch"
        )
