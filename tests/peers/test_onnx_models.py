"""The nodes that `to_onnx` writes, the models that it serves, and the calls that it refuses."""

import functools
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import jax2onnx
import numpy as np
import onnx
import pytest
from comparison import sample
from in_onnx import compare_with_jax, kinds, run

import jaxpool
from examples import photo, resnet
from jaxpool.compat import flax as as_flax, torch as as_torch
from jaxpool.compat.jax2onnx import to_onnx

pytestmark = pytest.mark.lightly_optimized

X = sample((2, 9, 8, 3))
BATCHED = [("B", 9, 8, 3)]
HALVING = {"window_shape": (2, 2), "strides": (2, 2)}
STEM = HALVING | {"window_shape": (3, 3), "padding": "SAME"}


def between_transposes(*nodes):
    return ["Transpose", *nodes, "Transpose"]


@pytest.mark.parametrize(
    ("pool", "nodes"),
    [
        (lambda x: jaxpool.max_pool2d(x, 3, 2, 1), between_transposes("MaxPool")),
        (lambda x: jaxpool.max_pool2d(x, 2, ceil_mode=True), between_transposes("MaxPool")),
        (lambda x: jaxpool.max_pool2d(x, 2, 1, dilation=2, layout="NCHW"), ["MaxPool"]),
        (lambda x: jaxpool.min_pool2d(x, 2, layout="NCHW"), ["Neg", "MaxPool", "Neg"]),
        (lambda x: jaxpool.avg_pool2d(x, 3, 2, "SAME"), between_transposes("AveragePool")),
        (lambda x: jaxpool.avg_pool2d(x, 2, ceil_mode=True), between_transposes("AveragePool")),
        (lambda x: as_torch.avg_pool2d(x, 3, 1, 1, count_include_pad=False), ["AveragePool"]),
        (lambda x: jaxpool.sum_pool2d(x, 2, layout="NCHW"), ["AveragePool", "Mul"]),
        (lambda x: jaxpool.adaptive_avg_pool2d(x, (3, 2)), between_transposes("AveragePool")),
        (lambda x: jaxpool.global_avg_pool2d(x), ["ReduceMean", "Squeeze"]),
        (lambda x: jaxpool.global_max_pool2d(x, keepdims=True), ["ReduceMax"]),
        (lambda x: jaxpool.max_pool2d(x, 2, implementation="xla"), between_transposes("MaxPool")),
        (
            lambda x: jaxpool.avg_pool2d(x, 2, implementation="reduce_window"),
            between_transposes("AveragePool"),
        ),
    ],
)
def test_plain_pools_are_one_node(pool, nodes):
    assert kinds(compare_with_jax(pool, [X], BATCHED)) == nodes


def test_the_drop_in_has_no_more_nodes_than_flax():
    class Network(nn.Module):
        pools: object

        @nn.compact
        def __call__(self, x):
            x = self.pools.max_pool(nn.relu(nn.Conv(4, (3, 3))(x)), **STEM)
            return self.pools.avg_pool(nn.relu(nn.Conv(4, (3, 3))(x)), **HALVING)

    weights = jax.jit(Network(nn).init)(jax.random.key(0), X)
    ours, theirs = (functools.partial(Network(pools).apply, weights) for pools in (as_flax, nn))
    model = compare_with_jax(ours, [X], BATCHED)
    assert len(kinds(model)) <= len(kinds(jax2onnx.to_onnx(theirs, BATCHED, opset=21)))
    assert {"MaxPool", "AveragePool"} <= set(kinds(model))


def conv(x):
    return nn.Conv(4, (3, 3)).apply(
        {"params": {"kernel": sample((3, 3, 4, 4)) / 6, "bias": sample((4,))}}, x
    )


# Each takes two arrays of shape (2, 4, 4, 4), in which a wrong layout still fits.
LAYERS = [
    lambda x, z: jaxpool.max_pool2d(x, 3, 1, 1),
    lambda x, z: jaxpool.avg_pool2d(x, 3, 1, 1),
    lambda x, z: jaxpool.min_pool(x, 3, 1, 1, axis=1),
    lambda x, z: jaxpool.max_pool1d(x, 3, 1, 1, layout="NCL"),
    lambda x, z: jaxpool.roi_max_pool(x, np.float32([[[0, 1, 2, 3]]] * 2), 4)[:, 0],
    lambda x, z: conv(x),
    lambda x, z: jax.nn.relu(x),
    lambda x, z: jnp.minimum(x, np.float32([0.1, 0.2, 0.3, 0.4])),
    lambda x, z: jax.lax.cond(x.sum() > 0, lambda: x + z, lambda: x - z),
    jnp.maximum,
    jnp.add,
]


@pytest.mark.parametrize("seed", range(6))
def test_networks_with_branches_and_several_outputs(seed):
    """jax2onnx's optimiser moves the values between two layers to another layout."""

    def networks(x, z):
        rng, outputs = np.random.default_rng(seed), []
        for _ in range(8):
            values = [z, x + len(outputs)]
            for layer in rng.choice(LAYERS, 6):
                values.append(layer(values[-1], values[rng.integers(len(values))]))
            outputs += [values[rng.integers(2, 7)], values[-1]]
        return outputs

    compare_with_jax(networks, [sample((2, 4, 4, 4), seed=i) for i in (0, 1)], atol=1e-4)


def test_the_drop_ins_for_pytorch():
    def pools(x, samples):
        values, indices = as_torch.max_pool2d(x, 2, return_indices=True)
        return (
            as_torch.max_unpool2d(values, indices, 2),
            as_torch.adaptive_max_pool2d(x, (5, 2), return_indices=True),
            as_torch.fractional_max_pool2d(x, 2, (3, 2), _random_samples=samples),
            *(as_torch.lp_pool2d(x * x, p, 2, ceil_mode=True) for p in (0.5, 1, 2, 2.5, 3)),
        )

    samples = np.random.default_rng(0).random((2, 9, 2), "f")
    compare_with_jax(pools, [X, samples], [*BATCHED, ("B", 9, 2)], atol=1e-5)


def test_quantized_calls_are_exact():
    def pools(x):
        q = jaxpool.quantize(x, 0.02, 120, np.uint8)
        scales = {"zero_point": 120, "scale": 0.02, "output_scale": 0.013, "output_zero_point": 99}
        return (
            jaxpool.dequantize(q, 0.02, 120),
            jaxpool.fake_quantize(x, 0.3, -2, np.int8),
            jaxpool.quantized_avg_pool2d(jaxpool.quantize(x, 1e-9, 5, np.int32), 2, zero_point=5),
            jaxpool.quantized_avg_pool2d(q, 3, 2, 1, **scales),
            jaxpool.quantized_avg_pool2d(q, 3, 2, 1, **scales, emulate="xnnpack"),
            jaxpool.quantized_avg_pool2d(q, 3, 2, 1, **scales, emulate="onnxruntime"),
        )

    compare_with_jax(pools, [X], BATCHED, atol=0)


def test_calls_in_a_scan_and_in_a_function():
    @jax2onnx.onnx_function
    class Block:
        def __call__(self, x):
            boxes = np.float32([[[0, 0, 2, 3]]] * 2)
            return jaxpool.roi_max_pool(jaxpool.max_pool2d(x, 2), boxes, 2)

    def model(x):
        def step(total, image):
            return total + jaxpool.avg_pool2d(image, 3, 1, 1), jaxpool.median_pool2d(image, 2)

        return jax.lax.scan(step, x[0], x), Block()(x)

    assert compare_with_jax(model, [X]).functions


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_the_pretrained_resnet(layout):
    network = functools.partial(resnet.forward, resnet.load_weights(), layout=layout)
    x = np.asarray(resnet.preprocess(photo.read(), layout))
    model = to_onnx(network, [("B", *x.shape[1:])])
    assert kinds(model).count("MaxPool") == 1
    expected = jax.jit(resnet.forward, static_argnums=2)(resnet.load_weights(), x, layout)
    np.testing.assert_allclose(run(model, x)[0], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("opset", "nodes"), [(21, 3), (22, 0)])
def test_a_two_stage_detector_head(opset, nodes):
    """The first stage moves the proposals on a pyramid, and the second classifies them."""
    moves, classes = sample((27, 4), seed=1), sample((12, 5), seed=2)

    def head(x, proposals):
        pyramid = [x, jaxpool.max_pool2d(x, 2)]
        options = {"spatial_scales": (1 / 8, 1 / 16), "canonical_scale": 48, "sampling_ratio": 2}
        crops = jaxpool.multiscale_roi_align(pyramid, proposals, 3, **options)
        boxes = proposals + crops.reshape(*crops.shape[:2], 27) @ moves
        crops = jaxpool.roi_align(x, boxes, 4, spatial_scale=1 / 8, aligned=True)
        features = jaxpool.avg_pool2d(crops, 2).reshape(*crops.shape[:2], 12)
        return boxes, jax.nn.softmax(features @ classes)

    low, sides = np.random.default_rng(0).uniform(0, 70, (2, 2, 6, 2)).astype("f")
    arrays = [sample((2, 16, 12, 3)), np.concatenate([low, low + sides], -1)]
    model = compare_with_jax(head, arrays, [("B", 16, 12, 3), ("B", "K", 4)], 2e-5, opset=opset)
    assert kinds(model).count("RoiAlign") == nodes


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (lambda x: jaxpool.avg_pool2d(x * 1j, 2), {}, "avg_pool2d: .* the imaginary part"),
        (
            lambda x: jaxpool.fractional_max_pool2d(x, 2, 3, key=jax.random.key(0)),
            {},
            "fractional_max_pool2d: .* Pass samples",
        ),
        (
            lambda x: jaxpool.fractional_max_pool2d(x, 2, 3, key=np.uint32([0, 1])),
            {},
            "fractional_max_pool2d: .* Pass samples",
        ),
        (jax.grad(lambda x: jaxpool.max_pool2d(x, 2).sum()), {}, "max_pool2d: .* forward pass"),
        (
            lambda x: jaxpool.median_pool2d(jnp.tile(x, (1, 99, 99, 1)), 31, 1),
            {},
            "median_pool2d: .* smaller windows",
        ),
        (
            lambda x: jaxpool.segment_max_pool2d(x, np.zeros((1, 9, 8), np.int32), 2),
            {"opset": 15},
            "(?s)segment_max_pool2d: .* Pass opset=21",
        ),
    ],
)
def test_a_refusal_names_the_call_and_writes_nothing(call, options, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        to_onnx(call, [X], return_mode="file", output_path=tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_a_refusal_for_symbolic_sizes():
    def pool(x):
        pooled = jaxpool.max_pool2d_with_indices(x, 2)
        return jaxpool.max_unpool2d(*pooled, output_size=x.shape[1:3])

    with pytest.raises(NotImplementedError, match=r"max_unpool2d: .* fixed sizes"):
        to_onnx(pool, [(1, "H", "W", 3)])
    integers = jax.ShapeDtypeStruct((1, "H", "W", 3), np.uint8)
    with pytest.raises(NotImplementedError, match=r"quantized_adaptive_avg_pool2d: .* fixed sizes"):
        to_onnx(lambda x: jaxpool.quantized_adaptive_avg_pool2d(x, 1, zero_point=3), [integers])


def test_a_jitted_function_runs_before_and_after_its_conversion(tmp_path):
    pool = jax.jit(lambda x: jaxpool.max_pool2d(x, 2))
    before, path = pool(X), tmp_path / "model.onnx"
    to_onnx(pool, [X], return_mode="file", output_path=path, input_names=["image"])
    model = onnx.load(path)
    assert (model.opset_import[0].version, model.graph.input[0].name) == (21, "image")
    np.testing.assert_array_equal(run(model, X)[0], before)
    np.testing.assert_array_equal(pool(X), before)
    np.testing.assert_array_equal(jaxpool.max_pool2d(X, 2), before)


def test_only_the_converter_needs_jax2onnx():
    code = """
import sys
sys.modules.update(jax2onnx=None, onnx=None)
import jaxpool.compat.flax, jaxpool.compat.torch
import jaxpool.compat.jax2onnx
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.strip().endswith("pip install jax2onnx")
