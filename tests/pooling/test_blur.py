"""Blur pooling."""

import functools

import jax
import numpy as np
import oracle
import pytest
from comparison import Call, check, lightly_optimized, sample, shape_of, training_step

import jaxpool as jp


def test_worked_examples():
    assert jp.blur_pool([0, 4, 8, 0], layout="T").tolist() == [2, 5]
    slopes = jp.blur_pool([1.0, 2.0, 4.0], 2, 1, "VALID", coefficients=[-1, 1], layout="T")
    assert slopes.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("sizes", "layout", "options", "dtype"),
    [
        ((9, 37), "channels_first", {"kernel_size": (3, 3)}, "bfloat16"),
        ((3, 4, 5), "channels_last", {"kernel_size": (1, 2, 5), "stride": (1, 3, 1)}, "float32"),
        (
            (30,),
            "channels_first",
            {"kernel_size": (19,), "coefficients": sample(19), "padding_mode": "zeros"},
            "float32",
        ),
        (
            (5, 4),
            "channels_last",
            {"kernel_size": (1, 1), "stride": (1, 2), "coefficients": np.array([3.0])},
            "uint8",
        ),
    ],
)
def test_against_the_oracle(sizes, layout, options, dtype, implementation):
    call = Call("blur_pool", len(sizes), options | {"layout": layout})
    check(call, sample(shape_of(sizes, layout), dtype), implementation, transform=lightly_optimized)


def test_derivatives_by_coefficients_that_differ_between_examples(implementation):
    x, filters, direction = sample((2, 6, 5, 3)), sample((2, 3), seed=1), sample((2, 3), seed=2)

    def loss(x, coefficients):
        y = jp.blur_pool2d(x, coefficients=coefficients, implementation=implementation)
        return (y**2).sum() / 2

    def slopes(x, coefficients, direction):
        mixed = jax.jvp(lambda c: jax.grad(loss)(x, c), [coefficients], [direction])[1]
        return jax.grad(loss, 1)(x, coefficients) @ direction, mixed

    def exact(i, step):
        moved = filters[i].astype(float) + step * direction[i].astype(float)
        result = oracle.blur_pool(x[i], (3, 3), coefficients=moved)
        return (result.values**2).sum() / 2, result.gradient(result.values)

    got = lightly_optimized(jax.vmap(slopes))(x, filters, direction)
    for i in range(2):
        for actual, after, before in zip(got, exact(i, 1e-6), exact(i, -1e-6), strict=True):
            np.testing.assert_allclose(actual[i], (after - before) / 2e-6, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"coefficients": [1, 1]}, r"shape \(2,\), but kernel_size is \(3, 3\)"),
        ({"coefficients": np.ones((3, 3))}, "one vector"),
        ({"coefficients": [1, 2, 1], "kernel_size": (3, 1)}, "every spatial axis"),
        ({"padding_mode": None}, "padding_mode=None"),
        ({"kernel_size": 4097}, "limit of 4096"),
        ({"kernel_size": (3, 3, 3)}, "name gives 2, kernel_size gives 3. Per-axis [^(]*$"),
    ],
)
def test_refusals(options, says):
    with pytest.raises(ValueError, match=f"^blur_pool2d: .*{says}"):
        jp.blur_pool2d(np.ones((4, 4, 1)), **options)


@pytest.mark.parametrize(("kernel", "stride"), [(20, 20), (19, 6), (7, 9), (40, 5)])
def test_long_strides(kernel, stride, implementation):
    """The gradients by the cells and by the coefficients read a block of taps at a time."""
    x, coefficients = sample((2, 45, 3)), sample(kernel, seed=1)
    options = {"kernel_size": (kernel,), "stride": stride, "coefficients": coefficients}
    call = Call("blur_pool", 1, options | {"padding": ((2, 1),)})
    check(call, x, implementation, transform=lightly_optimized)
    total = lambda c: call.function(implementation)(x, coefficients=c).sum()  # noqa: E731
    expected = [call.expected(x, coefficients=one).values.sum() for one in np.eye(kernel)]
    np.testing.assert_allclose(
        lightly_optimized(jax.grad(total))(coefficients), expected, atol=1e-5
    )


@pytest.mark.parametrize("how", ["xla", "lax"])
def test_the_gradient_of_a_long_strided_blur_makes_no_pass_for_each_tap(how):
    step = training_step(lambda x: jp.blur_pool1d(x, 256, 256, implementation=how))
    text = jax.jit(lambda x: step(x)[1]).lower(np.ones((4096, 2), "f")).as_text()
    assert text.count("stablehlo.while") <= (how == "xla")


@pytest.mark.parametrize("length", [15, 101])
def test_a_learned_filter_takes_a_few_inputs_of_memory(length):
    def loss(coefficients, x):
        return (
            jp.blur_pool1d(x, length, 1, coefficients=coefficients, implementation="xla") ** 2
        ).sum()

    x = np.ones((2, 4096, 8), "f")
    compiled = lightly_optimized(jax.grad(loss)).lower(sample(length), x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= 8 * x.nbytes


def test_a_mapped_blur_with_channels_first_is_the_batched_call():
    def moves(function):
        return jax.jit(function).lower(sample((2, 4, 8, 8))).as_text().count("stablehlo.transpose")

    blur = functools.partial(jp.blur_pool, layout="CHW")
    assert moves(jax.vmap(blur)) == moves(blur)
