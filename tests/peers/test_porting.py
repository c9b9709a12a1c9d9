"""Runs both sides of every pair of calls in docs/porting.md."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import functools
import re
from pathlib import Path

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from comparison import lightly_optimized
from flax import nnx
from scipy import ndimage
from torch_geometric import nn as geometric, utils

import jaxpool

PAGE = Path(__file__).parents[2] / "docs" / "porting.md"

RNG = np.random.default_rng(0)
FIRST = RNG.standard_normal((2, 4, 8, 10), np.float32)
LAST = FIRST.transpose(0, 2, 3, 1)
VALUES, INDICES = F.max_pool2d(torch.tensor(FIRST), 2, return_indices=True)


def run_onnx(operator, *arrays, output=0, **attributes):
    """One output of a model that has a single node."""
    names = ["y", "indices"][: output + 1]
    inputs = {f"x{i}": np.ascontiguousarray(array) for i, array in enumerate(arrays)}
    kind = onnx.helper.np_dtype_to_tensor_dtype
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, list(inputs), names, **attributes)],
        operator,
        [onnx.helper.make_tensor_value_info(n, kind(x.dtype), x.shape) for n, x in inputs.items()],
        [onnx.helper.make_empty_tensor_value_info(names[-1])],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 19)]
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


ONNX_OPERATORS = [
    f"{scope}{kind}Pool" for scope in ("", "Global") for kind in ("Max", "Average", "Lp")
]

# For each table: the library's names, its array type, and the arrays that the calls mention.
LIBRARIES = {
    "PyTorch": (
        {"F": F},
        torch.tensor,
        {
            "x": FIRST,
            "values": VALUES.numpy(),
            "indices": INDICES.numpy(),
            "u": RNG.random((2, 4, 2), np.float32),
        },
    ),
    "Layer": (
        {"F": F},
        torch.tensor,
        {
            "x": FIRST,
            "sequences": LAST[:, 0],
            "scores": LAST[:, 1, :, :1],
            "binomial": np.tile(np.outer([1, 2, 1], [1, 2, 1]) / 16, (4, 1, 1, 1)).astype("f"),
        },
    ),
    "jax.ops": ({"jax": jax}, jnp.asarray, {"rows": FIRST[0].T, "ids": np.arange(10) % 5}),
    "PyTorch Geometric": (
        vars(geometric) | {"utils": utils},
        torch.tensor,
        {"x": FIRST[0, 0].T, "batch": np.arange(10) // 3},
    ),
    "SciPy": ({"ndimage": ndimage}, np.asarray, {"image": FIRST[0, 0]}),
    "Flax": ({"nn": nn, "nnx": nnx}, jnp.asarray, {"x": LAST}),
    "Haiku": ({"hk": hk}, jnp.asarray, {"x": LAST}),
    "Equinox": ({"eqx": eqx}, jnp.asarray, {"x": FIRST[0]}),
    "Keras": (
        {"layers": keras.layers},
        jnp.asarray,
        {"x": LAST, "sequences": LAST[:, 0], "mask": np.arange(10) < [[4], [9]]},
    ),
    "ONNX": (
        {name: functools.partial(run_onnx, name) for name in [*ONNX_OPERATORS, "RoiAlign"]},
        np.asarray,
        {
            "x": FIRST,
            "boxes": np.array([[1, 0.5, 8.2, 6], [2.5, 3, 4, 7.7]], np.float32),
            "images": np.array([1, 0]),
        },
    ),
}


def rows_of(library):
    """The last two cells of each row, in the table whose first heading is `library`."""
    table = re.search(
        rf"^\| {library} \|.* jaxpool \|\n.*\n((?:.+\n)+)", PAGE.read_text("utf-8"), re.M
    )
    pairs = [re.search(r"\| `([^`]+)` \| `([^`]+)` \|$", row) for row in table[1].splitlines()]
    return [(library, *pair.groups()) for pair in pairs]


@pytest.mark.parametrize(
    ("library", "their_call", "our_call"), [row for name in LIBRARIES for row in rows_of(name)]
)
def test_pair(library, their_call, our_call):
    names, convert, arrays = LIBRARIES[library]
    theirs = eval(their_call, names | {name: convert(array) for name, array in arrays.items()})
    modules = vars(jaxpool) | {"jax": jax, "jnp": jnp}
    ours = lightly_optimized(lambda arrays: eval(our_call, modules | arrays))(arrays)
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert actual.shape == tuple(expected.shape)
        np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-5, atol=1e-6)


def test_onnx_indices_are_ours_modulo_the_plane():
    theirs = run_onnx("MaxPool", FIRST, output=1, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    _, ours = jaxpool.max_pool2d_with_indices(FIRST, 3, 1, 1, layout="NCHW")
    np.testing.assert_array_equal(ours, theirs % (8 * 10))


def test_equinox_has_other_bins_where_the_size_does_not_divide():
    x = jnp.arange(1.0, 6.0)[None]
    assert eqx.nn.AdaptiveAvgPool1d(3)(x).tolist() == [[1.5, 3.5, 5.0]]
    assert jaxpool.adaptive_avg_pool1d(x, 3, layout="CL").tolist() == [[1.5, 3.0, 4.5]]


def test_a_tie_in_a_global_maximum():
    x = torch.ones((1, 1, 1, 2), requires_grad=True)
    shared, first = (
        torch.autograd.grad(y.sum(), x)[0] for y in (x.amax((2, 3)), F.adaptive_max_pool2d(x, 1))
    )
    ours = jax.grad(lambda x: jaxpool.global_max_pool(x, layout="NCHW").sum())(jnp.ones(x.shape))
    assert shared.ravel().tolist() == [0.5, 0.5]
    assert ours.ravel().tolist() == first.ravel().tolist() == [1, 0]
