"""The pretrained ResNet of the example, against the same network in PyTorch."""

import functools

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

import jaxpool
from examples import photo, resnet


def torch_resnet(state, x):
    def conv_norm(x, conv, norm, stride=1, padding=1):
        x = F.conv2d(x, state[f"{conv}.weight"], stride=stride, padding=padding)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(state[f"{norm}.{part}"] for part in parts))

    x = F.max_pool2d(conv_norm(x, "conv1", "bn1", 2, 3).relu(), 3, 2, 1)
    for stage, stride in enumerate((1, 2, 2, 2), start=1):
        for name, step in ((f"layer{stage}.0", stride), (f"layer{stage}.1", 1)):
            y = conv_norm(x, f"{name}.conv1", f"{name}.bn1", step).relu()
            y = conv_norm(y, f"{name}.conv2", f"{name}.bn2")
            if step == 2:
                x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", 2, 0)
            x = (x + y).relu()
    return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), state["fc.weight"], state["fc.bias"])


@functools.cache
def in_torch(dtype):
    """The logits, and the input gradient in channels first."""
    state = load_file(hf_hub_download(resnet.MODEL, "model.safetensors"))
    state = {name: tensor.to(dtype) for name, tensor in state.items()}
    pixels = np.asarray(resnet.preprocess(photo.read(), "NCHW"))
    x = torch.tensor(pixels, dtype=dtype, requires_grad=True)
    logits = torch_resnet(state, x)
    logits.max().backward()
    return logits.detach().numpy(), x.grad.numpy()


@pytest.fixture(scope="module")
def inputs():
    weights = resnet.load_weights()
    return lambda layout: (weights, resnet.preprocess(photo.read(), layout))


def in_jax(weights, x, layout, implementation):
    logits, gradient = resnet.logits_and_gradient(weights, x, layout, implementation)
    return logits, np.transpose(gradient, [layout.index(axis) for axis in "NCHW"])


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("implementation", [None, "xla"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_float32_matches_pytorch_on_a_tuned_path(inputs, layout, implementation):
    arguments = (*inputs(layout), layout, implementation)
    logits, gradient = in_jax(*arguments)
    expected_logits, expected_gradient = in_torch(torch.float32)

    np.testing.assert_allclose(logits, expected_logits, rtol=0, atol=1e-4)
    # The convolutions round differently, which flips a few ReLUs near zero and moves the gradient
    # by some tenths of a percent. The reference shares JAX's convolutions, and is far closer.
    assert relative_error(gradient, expected_gradient) < 0.02
    assert relative_error(gradient, in_jax(*inputs(layout), layout, "reference")[1]) < 1e-5

    choices = jaxpool.explain(resnet.logits_and_gradient, *arguments)
    assert {choice.function for choice in choices} == {"max_pool2d", "global_avg_pool2d"}
    tuned = {implementation} if implementation else {"native", "xla"}
    assert {choice.implementation for choice in choices} <= tuned


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_float64_matches_pytorch_to_rounding(inputs, layout):
    with jax.enable_x64(True):
        weights, x = jax.tree.map(lambda array: array.astype(np.float64), inputs(layout))
        actual = in_jax(weights, x, layout, None)
        for ours, theirs in zip(actual, in_torch(torch.float64), strict=True):
            assert relative_error(ours, theirs) < 1e-12


def test_program_names_the_classes_and_shows_saliency(tmp_path, capsys):
    resnet.main(["--out", str(tmp_path)])
    printed = capsys.readouterr().out
    classes, saliency = printed.split("Saliency for")
    assert "military uniform" in classes
    assert "@" in saliency
    with Image.open(tmp_path / "saliency.png") as figure:
        assert np.asarray(figure).std() > 0
