"""Blur pooling."""

import jax
import numpy as np
import oracle
import pytest
from comparison import Call, check, lightly_optimized, sample, shape_of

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
