"""Values, indices and gradients against PyTorch's, for every operation that it has.

The other tests hold every implementation to one oracle, so the default stands for all here.
"""

import generators
import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from comparison import Call, assert_same, evaluate, sample, shape_of
from generators import between, data, examples
from hypothesis import given, strategies as st

import jaxpool

each_rank = pytest.mark.parametrize("rank", [1, 2, 3])


def functional(name, rank):
    return getattr(F, f"{name}{rank}d")


def compare(call, x, theirs, tolerance=1e-5):
    """`x` has PyTorch's layout, and is moved to the call's. `theirs` gives values, or a pair."""
    tensor = torch.tensor(x, requires_grad=True)
    values, indices = theirs(tensor) if call.has_indices else (theirs(tensor), None)
    cotangent = sample(tuple(values.shape), seed=1)
    values.backward(torch.tensor(cotangent))

    def moved(array):
        array = array.detach().numpy() if isinstance(array, torch.Tensor) else array
        return array if call.options["layout"] == "channels_first" else np.moveaxis(array, 1, -1)

    all_values, our_indices, gradient = evaluate(call, moved(x), None, moved(cotangent))
    for ours in all_values:
        assert ours.shape == moved(values).shape
        allowed = 0 if call.selects else tolerance
        np.testing.assert_allclose(ours, moved(values), rtol=allowed, atol=allowed)
    if call.has_indices:
        assert_same(our_indices, moved(indices))
    np.testing.assert_allclose(gradient, moved(tensor.grad), rtol=tolerance, atol=tolerance)


def tensor_data(recipe, sizes):
    return sample(
        shape_of(sizes, "channels_first", (2,), recipe.channels), kind=recipe.kind, seed=recipe.seed
    )


@st.composite
def windows(draw, rank, dilated=False, padded=True):
    """Windows that PyTorch accepts: padding of at most half the kernel, and a real cell in each."""
    kernels = draw(st.tuples(*[st.sampled_from([3, 2, 1, 4, 5])] * rank))
    options = {
        "kernel_size": kernels,
        "stride": draw(st.tuples(*[st.sampled_from([2, 1, 3, 4])] * rank)),
        "ceil_mode": draw(st.sampled_from([True, False])),
    }
    dilations = draw(st.tuples(*[between(1, 3 if dilated else 1)] * rank))
    if dilated:
        options["dilation"] = dilations
    if padded:
        options["padding"] = tuple(k // 2 - draw(between(0, k // 2)) for k in kernels)
    spare = between(3, (40, 14, 6)[rank - 1])
    sizes = tuple(d * (k - 1) + draw(spare) for k, d in zip(kernels, dilations, strict=True))
    return sizes, options


@pytest.mark.lightly_optimized
@each_rank
@examples(3)
@given(choices=st.data(), recipe=data("special", "ties", "normal"))
def test_max_pool(rank, choices, recipe):
    sizes, options = choices.draw(windows(rank, dilated=True))
    compare(
        Call("max_pool_with_indices", rank, options | {"layout": recipe.layout}),
        tensor_data(recipe, sizes),
        lambda x: functional("max_pool", rank)(x, **options, return_indices=True),
    )


@pytest.mark.lightly_optimized
@each_rank
@examples(3)
@given(choices=st.data(), recipe=data("normal", "special"))
def test_avg_pool(rank, choices, recipe):
    sizes, options = choices.draw(windows(rank))
    divisors = [{"count_include_pad": True}, {"count_include_pad": False}]
    # PyTorch's one-dimensional average has no override.
    options |= choices.draw(st.sampled_from(divisors + [{"divisor_override": -5}] * (rank > 1)))
    compare(
        Call("avg_pool", rank, options | {"layout": recipe.layout}),
        tensor_data(recipe, sizes),
        lambda x: functional("avg_pool", rank)(x, **options),
    )


@pytest.mark.lightly_optimized
@each_rank
@pytest.mark.parametrize("name", ["adaptive_avg_pool", "adaptive_max_pool_with_indices"])
@examples(4)
@given(choices=st.data(), recipe=data("ties", "normal", "special"))
def test_adaptive_pooling(name, rank, choices, recipe):
    sizes, options = choices.draw(generators.adaptive(rank))
    outs = [out or size for out, size in zip(options["output_size"], sizes, strict=True)]
    call = Call(name, rank, options | {"layout": recipe.layout})
    extra = {"return_indices": True} if call.has_indices else {}
    theirs = functional(name.removesuffix("_with_indices"), rank)
    compare(call, tensor_data(recipe, sizes), lambda x: theirs(x, outs, **extra))


@pytest.mark.lightly_optimized
@each_rank
@pytest.mark.parametrize("kind", ["avg", "max"])
def test_global_pooling(kind, rank):
    x = sample((2, 5, *(11, 7, 6)[:rank]), kind="ties")
    call = Call(f"global_{kind}_pool", rank, {"keepdims": True, "layout": "channels_last"})
    compare(call, x, lambda x: functional(f"adaptive_{kind}_pool", rank)(x, 1))


@pytest.mark.lightly_optimized
@pytest.mark.parametrize("name", ["min_pool", "sum_pool"])
@examples(3)
@given(window=windows(2), recipe=data("special", "normal"))
def test_min_and_sum_pool(name, window, recipe):
    sizes, options = window
    theirs = {
        "min_pool": lambda x: -F.max_pool2d(-x, **options),
        "sum_pool": lambda x: F.avg_pool2d(x, **options, divisor_override=1),
    }
    call = Call(name, 2, options | {"layout": recipe.layout})
    compare(call, tensor_data(recipe, sizes), theirs[name])


@pytest.mark.lightly_optimized
@pytest.mark.parametrize(("rank", "p"), [(1, 1), (2, 2), (3, 3.5)])
@examples(2)
@given(choices=st.data(), recipe=data("normal"))
def test_lp_pool(rank, p, choices, recipe):
    """PyTorch leaves out the absolute value, and scales up the windows that ceil mode cuts."""
    sizes, options = choices.draw(windows(rank, padded=False))
    options["ceil_mode"] = False
    # Its one-dimensional form takes no tuples.
    sides = [options[name][0] if rank == 1 else options[name] for name in ("kernel_size", "stride")]
    compare(
        Call("lp_pool", rank, options | {"p": p, "layout": recipe.layout}),
        tensor_data(recipe, sizes),
        lambda x: functional("lp_pool", rank)(x.abs(), p, *sides),
    )


@pytest.mark.lightly_optimized
@pytest.mark.parametrize("rank", [2, 3])
@examples(4)
@given(choices=st.data(), recipe=data("ties", "normal"))
def test_fractional_max_pool(rank, choices, recipe):
    kernels = choices.draw(st.tuples(*[st.sampled_from([2, 3, 1])] * rank))
    outs = choices.draw(st.tuples(*[st.sampled_from([4, 7, 2, 1])] * rank))
    sizes = [k + o + choices.draw(between(0, 9)) for k, o in zip(kernels, outs, strict=True)]
    samples = np.random.default_rng(recipe.seed).random((2, recipe.channels, rank), np.float32)
    # PyTorch orders its samples (W, H) in 2-D, but (D, H, W) in 3-D.
    draws = torch.tensor(samples[..., ::-1].copy() if rank == 2 else samples)
    options = {"kernel_size": kernels, "output_size": outs}
    compare(
        Call(
            "fractional_max_pool_with_indices",
            rank,
            options | {"samples": samples, "layout": recipe.layout},
        ),
        tensor_data(recipe, sizes),
        lambda x: functional("fractional_max_pool", rank)(
            x, **options, return_indices=True, _random_samples=draws
        ),
    )


@pytest.mark.lightly_optimized
@each_rank
def test_max_unpool(rank):
    """Windows do not overlap here: PyTorch counts a duplicate index's gradient each time."""
    sizes = (9, 6, 7)[:rank]
    x = torch.tensor(sample((2, 3, *sizes)))
    values, indices = functional("max_pool", rank)(x, 2, return_indices=True)
    options = {"indices": indices.movedim(1, -1).numpy(), "output_size": sizes}
    compare(
        Call("max_unpool", rank, options | {"layout": "channels_last"}),
        values.numpy(),
        lambda values: functional("max_unpool", rank)(values, indices, 2, output_size=sizes),
    )


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_the_stem_of_a_resnet_after_its_relu(layout):
    options = {"kernel_size": (3, 3), "stride": 2, "padding": 1}
    compare(
        Call("max_pool_with_indices", 2, options | {"layout": layout}),
        np.maximum(sample((2, 64, 112, 112)), 0),
        lambda x: F.max_pool2d(x, **options, return_indices=True),
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_averages_round_once(dtype):
    x = sample((2, 8, 24, 24), dtype) + np.ones((), dtype)
    tensor = torch.tensor(x.astype(np.float32)).to(getattr(torch, dtype))
    theirs = F.avg_pool2d(tensor, 4, 1).float().numpy()
    ours = jaxpool.avg_pool2d(x, 4, 1, layout="NCHW")
    # Sixteen such numbers add up exactly in float32, in any order.
    assert_same(ours, theirs)


@pytest.mark.lightly_optimized
def test_second_derivative_of_a_norm():
    x, direction = sample((2, 3, 6, 7)), sample((2, 3, 6, 7), seed=1)
    _, theirs = torch.autograd.functional.hvp(
        lambda x: F.lp_pool2d(x, 2, 3, 2).sum(), torch.tensor(x), torch.tensor(direction)
    )
    gradient = jax.grad(lambda x: jaxpool.lp_pool2d(x, 2, 3, 2, layout="NCHW").sum())
    _, ours = jax.jit(lambda x, v: jax.jvp(gradient, [x], [v]))(x, direction)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_output_sizes_on_every_small_axis():
    for size, kernel, stride, padding, dilation, ceil in np.ndindex(8, 4, 4, 3, 2, 2):
        options = {"kernel_size": kernel + 1, "stride": stride + 1, "padding": padding}
        options |= {"dilation": dilation + 1, "ceil_mode": bool(ceil)}
        if padding > (kernel + 1) // 2:
            continue
        try:
            theirs = F.max_pool2d(torch.zeros(1, size + 1, size + 1), **options).shape[1:]
        except RuntimeError:
            with pytest.raises(ValueError, match="does not fit"):
                jaxpool.pooled_size((size + 1,) * 2, **options)
        else:
            assert jaxpool.pooled_size((size + 1,) * 2, **options) == theirs
