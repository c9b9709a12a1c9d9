"""The functions inside Flax NNX, Flax Linen and Equinox models."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from flax import nnx

import jaxpool
from examples import photo, segnet

pytestmark = pytest.mark.lightly_optimized

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((2, 9, 11, 3), np.float32)
KERNEL = RNG.standard_normal((3, 4), np.float32)


def pooled_features(x, layout):
    """Most of the family at once. Each model below applies it to `IMAGES @ KERNEL`."""
    size = x.shape[-2:] if layout == "NCHW" else x.shape[-3:-1]
    values, indices = jaxpool.max_pool2d_with_indices(x, 2, layout=layout)
    sparse = jaxpool.max_unpool2d(values, indices, output_size=size, layout=layout)
    branches = [
        jaxpool.avg_pool2d(sparse, 3, 2, 1, count_include_pad=False, layout=layout),
        jaxpool.max_pool2d(x, 3, 2, ceil_mode=True, layout=layout),
        jaxpool.min_pool2d(x, 2, layout=layout),
        jaxpool.sum_pool2d(x, 2, layout=layout),
        jaxpool.lp_pool2d(x, 2, 3, layout=layout),
        jaxpool.adaptive_avg_pool2d(x, (4, 3), layout=layout),
        jaxpool.adaptive_max_pool2d(x, (4, 3), layout=layout),
        jaxpool.fractional_max_pool2d(x, 2, (5, 6), samples=0.25, layout=layout),
    ]
    features = [jaxpool.global_avg_pool2d(y**2, layout=layout) for y in branches]
    return jnp.stack([*features, jaxpool.global_max_pool2d(x, layout=layout)], axis=-1)


@pytest.fixture(scope="module")
def expected():
    """PyTorch's features, and the gradient of their sum by the kernel."""
    kernel = torch.tensor(KERNEL, requires_grad=True)
    x = (torch.tensor(IMAGES) @ kernel).permute(0, 3, 1, 2).contiguous()
    values, indices = F.max_pool2d(x, 2, return_indices=True)
    sparse = F.max_unpool2d(values, indices, 2, output_size=x.shape[-2:])
    branches = [
        F.avg_pool2d(sparse, 3, 2, 1, count_include_pad=False),
        F.max_pool2d(x, 3, 2, ceil_mode=True),
        -F.max_pool2d(-x, 2),
        F.avg_pool2d(x, 2, divisor_override=1),
        F.lp_pool2d(x, 2, 3),
        F.adaptive_avg_pool2d(x, (4, 3)),
        F.adaptive_max_pool2d(x, (4, 3)),
        F.fractional_max_pool2d(x, 2, (5, 6), _random_samples=torch.full((2, 4, 2), 0.25)),
    ]
    features = torch.stack([*((y**2).mean((2, 3)) for y in branches), x.amax((2, 3))], dim=-1)
    features.sum().backward()
    return features.detach().numpy(), kernel.grad.numpy()


def in_nnx():
    class Model(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(3, 4, use_bias=False, rngs=nnx.Rngs(0))
            self.linear.kernel[...] = jnp.asarray(KERNEL)

        def __call__(self, x):
            return pooled_features(self.linear(x), "NHWC")

    @nnx.jit
    def run(model, x):
        return model(x), nnx.grad(lambda model: model(x).sum())(model)

    features, gradients = run(Model(), IMAGES)
    return features, gradients["linear"]["kernel"][...]


def in_linen():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            dense = nn.Dense(4, use_bias=False, kernel_init=lambda *_: jnp.asarray(KERNEL))
            return pooled_features(dense(x), "NHWC")

    model = nn.remat(Model)()

    @jax.jit
    def run(x):
        variables = model.init(jax.random.key(0), x)
        return model.apply(variables, x), jax.grad(lambda v: model.apply(v, x).sum())(variables)

    features, gradients = run(IMAGES)
    return features, gradients["params"]["Dense_0"]["kernel"]


def in_equinox():
    """Equinox layers take one example, channels first, and leave the batch to `vmap`."""
    conv = eqx.nn.Conv2d(3, 4, 1, use_bias=False, key=jax.random.key(0))
    conv = eqx.tree_at(lambda conv: conv.weight, conv, jnp.asarray(KERNEL.T[..., None, None]))
    model = eqx.nn.Sequential([conv, eqx.nn.Lambda(lambda x: pooled_features(x, "NCHW"))])

    @eqx.filter_jit
    def run(model, x):
        return jax.vmap(model)(x), eqx.filter_grad(lambda model: jax.vmap(model)(x).sum())(model)

    features, gradients = run(model, IMAGES.transpose(0, 3, 1, 2))
    return features, gradients[0].weight[..., 0, 0].T


@pytest.mark.parametrize("run", [in_nnx, in_linen, in_equinox])
def test_outputs_and_parameter_gradients_match_pytorch(run, expected):
    features, gradient = run()
    np.testing.assert_allclose(features, expected[0], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gradient, expected[1], rtol=1e-5, atol=1e-4)


def test_segnet_learns_through_its_pooling():
    seen, unseen = segnet.split(photo.read())
    model = segnet.SegNet(nnx.Rngs(0))
    first_kernel = np.array(model.encode1.kernel[...])
    losses = list(segnet.train(model, seen, steps=80))

    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 3
    # A decoder that ignored its input could do no better than the mean colour.
    assert segnet.squared_error(model, unseen) < unseen.var(axis=(0, 1)).mean() / 2
    assert not np.array_equal(model.encode1.kernel[...], first_kernel)


def test_segnet_program_rebuilds_a_picture_of_odd_size(tmp_path, capsys):
    photo.read().resize((37, 101)).save(tmp_path / "odd.png")
    segnet.main([str(tmp_path / "odd.png"), "--steps", "2", "--out", str(tmp_path)])
    assert "before training" in capsys.readouterr().out
    assert photo.read(tmp_path / "segnet.png").size == (800, 540)


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [((30, 30), [], "at least 24 pixels wide and 96 high"), ((99, 99), ["--steps=0"], "--steps")],
)
def test_segnet_program_refuses(tmp_path, capsys, size, options, message):
    photo.read().resize(size).save(tmp_path / "picture.png")
    with pytest.raises(SystemExit):
        segnet.main([str(tmp_path / "picture.png"), *options])
    assert message in capsys.readouterr().err.partition("error:")[2]
