"""Small inputs on which other pooling libraries have gone wrong, with the results written out."""

import collections
import math
import re
from math import inf, nan
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import Call, assert_same, check, evaluate, lightly_optimized, training_step

import jaxpool


class Case(NamedTuple):
    name: str
    x: list
    options: dict
    values: list
    indices: list | None = None
    gradient: list | None = None  # Of the sum of the values.


def window(kernel, stride=None, padding=0, **others):
    return {"kernel_size": (kernel,), "stride": stride, "padding": padding} | others


MAX, AVG, FIVE, SIX = "max_pool_with_indices", "avg_pool", [1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6]
REAL_ONLY = {"count_include_pad": False}
CASES = {
    "overhang_is_not_padding": Case(AVG, SIX, window(3, 2, 1, ceil_mode=True), [1, 3, 5, 3]),
    "overhang_is_not_real": Case(
        AVG, SIX, window(3, 2, 1, ceil_mode=True) | REAL_ONLY, [1.5, 3, 5, 6]
    ),
    "no_window_starts_in_high_padding": Case(MAX, FIVE, window(3, 3, 1, ceil_mode=True), [2, 5]),
    "ceil_mode_on_two_axes": Case(
        MAX,
        np.arange(16).reshape(4, 4).tolist(),
        {"kernel_size": (3, 3), "stride": 2, "ceil_mode": True},
        [[10, 11], [14, 15]],
    ),
    "same_padding_counted": Case(AVG, [1, 2], window(2, 1, "SAME"), [1.5, 1]),
    "same_padding_not_counted": Case(AVG, [1, 2], window(2, 1, "SAME") | REAL_ONLY, [1.5, 2]),
    "dilation_with_padding": Case(MAX, FIVE, window(3, 1, 2, dilation=2), [3, 4, 5, 4, 5]),
    "only_padding": Case(MAX, [7], window(2, 1, 1, dilation=2), [-inf], [-1], [0]),
    "nan_wins": Case(MAX, [1, nan, 3, 2], window(4), [nan], [1], [0, 1, 0, 0]),
    "minus_inf_beats_padding": Case(MAX, [-inf] * 2, window(2, 2, 1), [-inf] * 2, [0, 1], [1, 1]),
    "first_tie_gets_the_gradient": Case(MAX, [1, 2, 2, 2], window(4), [2], [1], [0, 1, 0, 0]),
    "adaptive_bins_overlap": Case("adaptive_avg_pool", FIVE, {"output_size": (3,)}, [1.5, 3, 4.5]),
    "adaptive_max": Case(f"adaptive_{MAX}", FIVE, {"output_size": (3,)}, [2, 4, 5], [1, 3, 4]),
    "gradient_of_a_jitted_sum": Case(
        "sum_pool", FIVE, window(2, 1), [3, 5, 7, 9], gradient=[1, 2, 2, 2, 1]
    ),
    "gradient_beside_indices": Case(MAX, [1, 3, 2, 0], window(2), [3, 2], [1, 2], [0, 1, 1, 0]),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def column(numbers, dtype=np.float32):
    return np.array(numbers, dtype)[..., None]


def assert_case(case, values, indices, gradient):
    assert_same(values, column(case.values))
    for actual, expected in ((indices, case.indices), (gradient, case.gradient)):
        if expected is not None:
            assert_same(actual, column(expected))


@each_case
def test_written_result(case, implementation):
    call, ones = Call(case.name, np.ndim(case.x), case.options), np.ones_like(column(case.values))
    cotangent = ones if case.gradient else None
    x = column(case.x)
    all_values, indices, gradient = evaluate(call, x, implementation, cotangent, lightly_optimized)
    for values in all_values:
        assert_case(case, values, indices, gradient)


@each_case
def test_the_oracle_agrees(case):
    result = Call(case.name, np.ndim(case.x), case.options).expected(column(case.x))
    indices = result.indices if case.indices else None
    assert_case(case, result.values, indices, result.gradient(np.ones_like(result.values)))


@pytest.mark.parametrize(
    ("value", "dtype", "sizes"),
    [(30000, "float16", (4,)), (1, "bfloat16", (20, 20)), (100, "int8", (4,))],
)
def test_narrow_dtypes_are_not_added_up_as_they_are(value, dtype, sizes, implementation):
    x = np.full((*sizes, 1), value, jnp.dtype(dtype))
    assert jaxpool.avg_pool(x, sizes, implementation=implementation).item() == value


def test_a_half_precision_gradient_counts_past_256(implementation):
    x = np.zeros((41, 41, 1), jnp.bfloat16)
    x[20, 20] = 1
    call = Call("max_pool", 2, {"kernel_size": (21, 21), "stride": 1})
    _, _, gradient = evaluate(call, x, implementation, np.ones((21, 21, 1), x.dtype))
    assert_same(gradient, 440 * x)  # The nearest bfloat16 to 441.


@pytest.mark.parametrize("pool", [jaxpool.max_pool2d, jaxpool.avg_pool2d])
def test_second_gradient_of_an_empty_batch(pool, implementation):
    first = jax.grad(lambda x: (pool(x, 2, implementation=implementation) ** 2).sum())
    second = jax.jit(jax.grad(lambda x: first(x).sum()))
    assert second(np.zeros((0, 4, 4, 1), np.float32)).shape == (0, 4, 4, 1)


@pytest.mark.parametrize("unpooler", ["reference", "xla"])
@pytest.mark.parametrize(
    ("x", "stride", "restored", "gradient"),
    [(FIVE, 2, [0, 2, 0, 4, 0], [0, 1, 0, 1, 0]), ([1, 3, 2], 1, [0, 3, 0], [0, 1, 0])],
    ids=["odd_size", "overlap"],
)
def test_unpooling(x, stride, restored, gradient, unpooler):
    def total(x):
        pooled = jaxpool.max_pool1d_with_indices(x, 2, stride)
        y = jaxpool.max_unpool1d(*pooled, output_size=len(x), implementation=unpooler)
        return y.sum(), y

    actual_gradient, actual = jax.jit(jax.grad(total, has_aux=True))(column(x))
    assert_same(actual, column(restored))
    assert_same(actual_gradient, column(gradient))


def test_dilated_max_has_a_gradient(implementation):
    check(Call("max_pool", 1, window(3, 1, 2, dilation=2)), column(FIVE), implementation)


@pytest.mark.fully_optimized
def test_divisors_are_not_made_by_pooling_ones(implementation):
    """XLA would fold such a constant while it compiles, which takes many seconds."""

    def pool(x):
        return jaxpool.avg_pool2d(x, 3, 1, "SAME", **REAL_ONLY, implementation=implementation)

    lowered = jax.jit(pool).lower(jax.ShapeDtypeStruct((256, 256, 1), "f"))
    # "lax" pools the input one axis at a time.
    of_the_input = {"reference": 1, "lax": 2}.get(implementation, 0)
    assert lowered.as_text().count("stablehlo.reduce_window") == of_the_input
    for shape in re.findall(r"\[([\d,]+)\]\S* constant\(", lowered.compile().as_text()):
        assert math.prod(map(int, shape.split(","))) <= 256


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_arrays_in_the_other_byte_order(dtype):
    x = column(range(6), dtype)
    for same in (x, x.astype(x.dtype.newbyteorder())):
        assert jaxpool.max_pool1d(same, 2)[:, 0].tolist() == [1, 3, 5]
        assert jaxpool.quantize(same, 1.0, 0, "int8")[:, 0].tolist() == list(range(6))
        indices = np.array([[2], [0]]).astype(">i4")
        assert jaxpool.max_unpool1d(same[1:3], indices, output_size=3)[:, 0].tolist() == [2, 0, 1]


def test_a_sequence_of_like_arrays_is_a_batch():
    x = jnp.arange(4.0)[:, None]
    stereo = collections.namedtuple("stereo", "left right")
    for batch in ((x, -x), stereo(x, -x), [x, -x.astype(np.int32)]):
        assert jaxpool.max_pool1d(batch, 4).tolist() == [[[3]], [[0]]]


@pytest.mark.parametrize(("kernel", "channels"), [(2001, 16), (200_001, 1)])
def test_long_overlapping_sums_stay_accurate(kernel, channels, implementation):
    x = np.full((2 * kernel + 4, channels), 0.1, np.float32)
    pool = Call("avg_pool", 1, {"kernel_size": (kernel,), "stride": 1}).function(implementation)
    mean, gradient = jax.jit(training_step(pool))(x)
    np.testing.assert_allclose(mean, 0.1, rtol=2e-6)
    holders = np.minimum(np.arange(1, len(x) + 1), kernel)
    expected = np.minimum(holders, holders[::-1]) * 0.1 / kernel
    np.testing.assert_allclose(gradient[:, -1], expected, rtol=4e-6)


@pytest.mark.parametrize("value", [np.inf, 3e38])
def test_a_long_sum_that_is_infinite_does_not_become_nan(value, implementation):
    x = np.ones((700, 16), np.float32)
    x[[250, 350]] = value
    total = jaxpool.sum_pool1d(x, 300, 1, implementation=implementation)
    assert np.isposinf(total[51:251]).all() and (total[351:] == 300).all()
