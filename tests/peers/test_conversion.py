"""What plain jax2onnx converts under `default_implementation("lax")`, run in ONNX Runtime."""

import collections
import functools

import catalogue
import jax
import numpy as np
import onnxruntime
import pytest
from comparison import Call, assert_values, lightly_optimized, sample, shape_of
from jax2onnx import to_onnx

import jaxpool
from examples import photo, resnet
from jaxpool.compat import flax as as_flax, torch as as_torch


def converted(function, arrays, shapes=None):
    """The outputs of the converted function, and how often each kind of node occurs in it."""
    shapes = shapes or [("B", *array.shape[1:]) for array in arrays]
    types = [jax.ShapeDtypeStruct(shape, a.dtype) for shape, a in zip(shapes, arrays, strict=True)]
    with jaxpool.default_implementation("lax"):
        model = to_onnx(function, types)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {given.name: a for given, a in zip(session.get_inputs(), arrays, strict=True)}
    return session.run(None, feeds), collections.Counter(node.op_type for node in model.graph.node)


def compare_with_oracle(calls, x, arrays=None, shapes=None):
    arrays = arrays or {}

    def pools(x, *others):
        given = dict(zip(arrays, others, strict=True))
        return [call.values_function()(x, **given) for call in calls]

    outputs, _ = converted(pools, [x, *arrays.values()], shapes)
    for call, actual in zip(calls, outputs, strict=True):
        assert_values(call, x, actual, call.expected(x, **arrays))


STEM = {"kernel_size": (3, 3), "stride": 2, "padding": 1}
WIDE = {"kernel_size": (2, 3), "stride": 2, "padding": 2, "dilation": (3, 1), "ceil_mode": True}
GLOBAL = [Call(f"global_{kind}_pool", 2, {"keepdims": True}) for kind in ("max", "avg")]
MASKABLE = [
    Call("max_pool", 2, STEM),
    Call("min_pool", 2, WIDE),
    Call("avg_pool", 2, STEM | {"count_include_pad": False}),
    Call("sum_pool", 2, WIDE),
    *GLOBAL,
]
# The first axis has bins that are gathered one tap at a time, or all at once.
ADAPTIVE = [
    Call("adaptive_max_pool", 2, {"output_size": (2, 4)}),
    Call("adaptive_avg_pool", 2, {"output_size": (15, 3)}),
]


@pytest.mark.lightly_optimized
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_maxima_and_averages_with_nan_and_infinities(layout, masked):
    x = sample(shape_of((37, 9), layout, batch=(4,)), kind="special")
    mask = {"mask": sample(shape_of((37, 9), layout, (4,), 1), "bool")} if masked else {}
    calls = MASKABLE if masked else MASKABLE + ADAPTIVE
    compare_with_oracle([call.with_options(layout=layout) for call in calls], x, mask)


@pytest.mark.parametrize(("rank", "dtype"), [(1, "float16"), (2, "uint8"), (3, "float32")])
def test_other_ranks_and_dtypes(rank, dtype):
    window = STEM | {"kernel_size": (3,) * rank}
    x = sample((2, *[5] * rank, 3), dtype)
    compare_with_oracle([Call(name, rank, window) for name in ("max_pool", "avg_pool")], x)


def test_symbolic_spatial_sizes():
    calls = [Call("max_pool", 2, {"kernel_size": (2, 2)}), *MASKABLE[::2], GLOBAL[1]]
    compare_with_oracle(calls, sample((2, 8, 7, 3)), shapes=[("B", "H", "W", 3)])


def test_indices_norms_and_quantized_averages_in_a_fixed_batch():
    def pools(x, q):
        indices = jaxpool.max_pool2d_with_indices(x, 2)[1]
        return indices, jaxpool.lp_pool2d(x, 2, 2), jaxpool.quantized_avg_pool2d(q, 2, zero_point=3)

    arrays = [sample((2, 6, 6, 3), kind="ties"), sample((2, 6, 6, 3), "int8")]
    outputs, _ = converted(pools, arrays, [array.shape for array in arrays])
    for actual, expected in zip(outputs, lightly_optimized(pools)(*arrays), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("names", "batch"),
    [
        (("avg_clamped", "lp_inf", "lp_root", "fractional", "blur", "moments_weighted"), "B"),
        (("global_moments", "quantized_global", "avg_ceil", "max_dilated"), "B"),
        (("max_indices", "lp", "max_reflect", "moments", "fake_quantized"), 3),
    ],
)
def test_other_families(names, batch):
    x = catalogue.image((3, 17, 9, 5))
    calls = [catalogue.all_calls(x.shape)[name] for name in names]
    arrays, structure = jax.tree.flatten([call.arrays for call in calls])

    def pools(x, *arrays):
        pairs = zip(calls, jax.tree.unflatten(structure, arrays), strict=True)
        return [call.values_function()(x, **own) for call, own in pairs]

    outputs, _ = converted(pools, [x, *arrays], [(batch, *a.shape[1:]) for a in (x, *arrays)])
    for call, actual in zip(calls, outputs, strict=True):
        assert_values(call, x, actual, call.expected(x))


def test_weights_of_windows_that_share_no_cell():
    tiles = Call("avg_pool", 2, {"kernel_size": (2, 2)})
    weights = {"weights": np.random.default_rng(0).random((2, 8, 7, 1), "f")}
    compare_with_oracle([tiles, tiles.with_options(stride=3)], sample((2, 8, 7, 3)), weights)


def test_the_error_without_lax_and_calls_after_a_conversion():
    """jax2onnx swaps functions of `jax.numpy`, which must not stay behind in jaxpool's traces."""
    x = sample((1, 4, 6, 5))

    def model(x):
        return as_torch.avg_pool2d(as_flax.max_pool(x, (2, 2)), 3, 1, 1, count_include_pad=False)

    with pytest.raises(NotImplementedError, match="No plugins registered for primitive 'jaxpool'"):
        to_onnx(model, [x])
    [actual], nodes = converted(model, [x], [x.shape])
    assert (nodes["MaxPool"], nodes["Conv"]) == (4, 2)
    for name in (None, "lax"):
        with jaxpool.default_implementation(name):
            expected = lightly_optimized(lambda x: model(x))(x)
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_the_pretrained_resnet():
    layout = "NHWC"
    network = functools.partial(resnet.forward, resnet.load_weights(), layout=layout)
    x = np.asarray(resnet.preprocess(photo.read(), layout))
    [logits], nodes = converted(network, [x])
    assert nodes["MaxPool"]
    expected = jax.jit(resnet.forward, static_argnums=2)(resnet.load_weights(), x, layout)
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
