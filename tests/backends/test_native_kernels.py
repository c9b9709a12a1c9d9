"""The kernels on every instruction set: each method of the planner, and exact rounding."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from jaxpool._src.backends import native as backend
from jaxpool._src.backends.native import kernels, library
from jaxpool._src.backends.protocol import Target
from jaxpool._src.geometry.window import Sliding, Window, spatial_dims
from jaxpool._src.operations.quantized import QuantizedMean
from jaxpool._src.operations.windows import WindowMax, WindowSum

pytestmark = pytest.mark.usefixtures("native")

HALVES = [jnp.float16, jnp.bfloat16]


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def instruction_set(request, native):
    loaded = library.load()
    if request.param not in loaded.instruction_sets:
        pytest.skip(f"this processor has no {request.param}")
    with loaded.using(request.param):
        assert loaded.instruction_set == request.param
        yield
        # A call that is still in flight must not see the set change.
        jax.block_until_ready(jax.live_arrays())


def integers(shape, dtype, low=-20, high=20):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def assert_equal(actual, expected):
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.float64(actual), np.float64(expected), strict=True)


def last_methods():
    """The method of each pass of the latest call that has ended."""
    symbol = ctypes.CDLL(str(library.PATH)).jaxpool_last_methods
    symbol.restype = ctypes.c_char_p
    return symbol().decode()


def on_every_set(function, *arguments):
    """Compiles once, and gives the result and its methods, which no instruction set may change."""
    loaded, compiled = library.load(), jax.jit(function)
    answers = []
    for name in loaded.instruction_sets:
        with loaded.using(name):
            answers.append((jax.device_get(compiled(*arguments)), last_methods()))
    for result, methods in answers[1:]:
        jax.tree.map(assert_equal, result, answers[0][0])
        assert methods == answers[0][1]
    return answers[0]


class Case(NamedTuple):
    """A call that is large enough for several tiles, and the methods of each operation's passes."""

    shape: tuple
    layout: str
    window: tuple
    pooled: str
    winners: str
    spread: str
    put: str


TWICE, SCANS = "direct, direct", "scan, scan"
DOWN, ACROSS = "direct, shuffled", "shuffled, direct"
CASES = {
    "one pass": Case((2, 41, 39, 72), "NHWC", (3, 2, 1), "direct", "direct", "direct", "direct"),
    "a pass per axis": Case((1, 30, 29, 130), "NHWC", (6, 1, 2), TWICE, TWICE, TWICE, TWICE),
    "rolled across": Case((1, 30, 29, 130), "NHWC", (5, 1, 2), "rolled", TWICE, "rolled", TWICE),
    "rolled down": Case((3, 11, 37, 41), "NCHW", (3, 1, 1), "rolled", ACROSS, "rolled", DOWN),
    "rolled by two": Case((3, 11, 57, 61), "NCHW", (3, 2, 1), "rolled", ACROSS, ACROSS, DOWN),
    "scans": Case((1, 30, 27, 67), "NHWC", (15, 1, 7), SCANS, SCANS, SCANS, "scatter"),
    "shuffled": Case((3, 11, 57, 61), "NCHW", (4, 2, 1), DOWN, ACROSS, ACROSS, DOWN),
    "small planes": Case((9, 130, 7, 7), "NCHW", (3, 1, 1), DOWN, ACROSS, ACROSS, DOWN),
    "three channels": Case((2, 130, 131, 3), "NHWC", (4, 3, 2), DOWN, ACROSS, ACROSS, DOWN),
    "transposed": Case(
        (2, 9, 70, 75),
        "NCHW",
        (9, 8, 4),
        "direct, transposed direct",
        "transposed direct, direct",
        ACROSS,
        DOWN,
    ),
    "transposed scans": Case(
        (2, 9, 40, 45),
        "NCHW",
        (17, 1, 8),
        "scan, transposed scan",
        "transposed scan, scan",
        "transposed scan, scan",
        "scatter",
    ),
    "stretches": Case((9, 211, 7, 7), "NCHW", (7, 7, 0), "stretches", ACROSS, ACROSS, DOWN),
}


def cut_windows(x, kernel, stride, padding, fill):
    """Channels-first `x` as (N, C, rows, columns, taps)."""
    padded = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (2, 3))
    view = view[:, :, ::stride, ::stride]
    return view.reshape(*view.shape[:4], -1)


class Pools:
    """jaxpool's functions and NumPy's windows for one case. All arrays here have channels first."""

    def __init__(self, name):
        self.case = case = CASES[name]
        self.to_first = [case.layout.index(letter) for letter in "NCHW"]
        self.shape = tuple(case.shape[dim] for dim in self.to_first)

    def stored(self, array):
        return np.ascontiguousarray(array.transpose(np.argsort(self.to_first)))

    def taps(self, array, fill):
        return cut_windows(np.broadcast_to(array, self.shape), *self.case.window, fill)

    def pool(self, function, mask):
        mask = None if mask is None else self.stored(mask)
        options = {"layout": self.case.layout, "implementation": "native", "mask": mask}
        return lambda x: function(x, *self.case.window, **options)

    def forward(self, function, x, mask=None):
        y, methods = on_every_set(self.pool(function, mask), self.stored(x))
        return jax.tree.map(lambda y: y.transpose(self.to_first), y), methods

    def backward(self, function, x, g, mask=None):
        def gradient(x, g):
            return jax.vjp(self.pool(function, mask), x)[1](g)[0]

        dx, methods = on_every_set(gradient, self.stored(x), self.stored(g))
        return dx.transpose(self.to_first), methods

    def spread(self, g, touched):
        """Adds each of `g` at the flat indices `touched`, of which the array's size means none."""
        size = np.prod(self.shape)
        weights = np.broadcast_to(g[..., None], touched.shape)
        total = np.bincount(touched.ravel(), weights.ravel(), size + 1)[:-1]
        return np.float32(total).reshape(self.shape)


@pytest.mark.parametrize("name", CASES)
def test_method_gives_exact_values_and_gradients(name):
    pools = Pools(name)
    case, x = pools.case, integers(pools.shape, np.float32)
    cells = pools.taps(np.arange(x.size).reshape(x.shape), x.size)
    taps = pools.taps(x, -np.inf)
    g = integers(taps.shape[:-1], np.float32)
    winners = np.take_along_axis(cells, taps.argmax(-1, keepdims=True), -1)
    indices = np.int32(winners[..., 0] % np.prod(x.shape[2:]))

    for (result, methods), expected, expected_methods in [
        (pools.forward(jaxpool.max_pool, x), taps.max(-1), case.pooled),
        (pools.forward(jaxpool.sum_pool, x), pools.taps(x, 0).sum(-1), case.pooled),
        (pools.forward(jaxpool.max_pool_with_indices, x), (taps.max(-1), indices), case.winners),
        (pools.backward(jaxpool.sum_pool, x, g), pools.spread(g, cells), case.spread),
        (pools.backward(jaxpool.max_pool, x, g), pools.spread(g, winners), case.put),
    ]:
        for got, wanted in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
            assert_equal(got, wanted)
        assert methods == expected_methods


@pytest.mark.parametrize("name", ["one pass", "scans", "shuffled", "three channels", "stretches"])
@pytest.mark.parametrize("mask_shape", ["N1HW", "1CHW"])
def test_masks_and_minima_are_read_by_the_kernels(name, mask_shape):
    pools = Pools(name)
    x = integers(pools.shape, np.float32)
    x[x > 10] = np.inf  # An unmasked infinity beats a masked cell, and is not taken for none.
    shape = [1 if letter == "1" else size for letter, size in zip(mask_shape, x.shape, strict=True)]
    mask = np.random.default_rng(2).random(shape) < 0.15
    kept, taps = pools.taps(mask, False), pools.taps(x, np.inf)
    least = np.where(kept, taps, np.inf).min(-1)
    assert_equal(pools.forward(jaxpool.min_pool, x, mask)[0], np.where(kept.any(-1), least, 0))

    cells = np.where(kept, pools.taps(np.arange(x.size).reshape(x.shape), 0), x.size)
    first = (kept & (taps == least[..., None])).argmax(-1, keepdims=True)
    g = integers(least.shape, np.float32)
    expected = pools.spread(g, np.take_along_axis(cells, first, -1))
    assert_equal(pools.backward(jaxpool.min_pool, x, g, mask)[0], expected)
    assert_equal(pools.backward(jaxpool.sum_pool, x, g, mask)[0], pools.spread(g, cells))

    finite, count = np.minimum(x, 10), np.float32(np.maximum(kept.sum(-1), 1))
    mean = np.where(kept, pools.taps(finite, 0), 0).sum(-1) / count
    average = partial(jaxpool.avg_pool, count_include_pad=False)
    assert_equal(pools.forward(average, finite, mask)[0], mean)
    assert_equal(pools.backward(average, finite, g * count, mask)[0], pools.spread(g, cells))

    # Neither the mask nor the minimum costs a pass of XLA over an array as large as the input.
    compiled = jax.jit(pools.pool(jaxpool.min_pool, mask)).lower(pools.stored(x)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes * 0.6


@pytest.mark.parametrize("name", ["one pass", "scans", "shuffled", "transposed"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_narrow_integers_are_summed_and_compared_exactly(name, dtype):
    pools, info = Pools(name), np.iinfo(dtype)
    x = integers(pools.shape, dtype, info.min, info.max + 1)
    taps, (kernel, stride, padding) = pools.taps(x, 0), pools.case.window
    sizes = zip(x.shape[2:], taps.shape[2:4], strict=True)
    axes = [Sliding(size, out, kernel, stride, 1, padding, padding) for size, out in sizes]
    operation = WindowSum(Window(axes, spatial_dims(2, pools.case.layout == "NHWC")))
    sums, methods = on_every_set(lambda x: kernels.over_windows(operation, x), pools.stored(x))
    assert_equal(sums, pools.stored(taps.sum(-1, np.int32)))
    assert methods == pools.case.pooled
    if info.bits == 8:
        assert_equal(pools.forward(jaxpool.max_pool, x)[0], pools.taps(x, info.min).max(-1))
        assert_equal(pools.forward(jaxpool.min_pool, x)[0], pools.taps(x, info.max).min(-1))


@pytest.mark.parametrize("name", CASES)
def test_rounding_depends_on_neither_batch_nor_instruction_set(name):
    pools = Pools(name)
    x = np.random.default_rng(1).normal(size=pools.shape).astype(np.float32)
    expected, _ = pools.forward(jaxpool.avg_pool, x)
    assert_equal(pools.forward(jaxpool.avg_pool, np.concatenate([x[-1:], x]))[0][1:], expected)


def test_a_masked_call_does_not_reuse_the_program_of_a_plain_one():
    # Programs are kept by each thread, so the two calls are made in a row, and are small.
    def pool(x, mask=None):
        return jaxpool.sum_pool(x, 3, 1, 1, mask=mask, layout="HW", implementation="native")

    def twice(x, mask):
        [plain] = jax.vjp(pool, x)[1](x)
        return plain, jax.vjp(partial(pool, mask=mask), x)[1](plain)[0]

    plain, masked = jax.jit(twice)(np.ones((9, 9), np.float32), np.zeros((9, 9), bool))
    assert plain.all() and not masked.any()


@pytest.mark.parametrize("channels", [1, 40])
@pytest.mark.parametrize("kernel", [3, 4, 12])
def test_moments_that_are_not_used_spoil_no_gradient(kernel, channels):
    clean = integers((1, 12, 12, channels), np.float32)
    x = clean.copy()
    x[0, 0, 0], x[0, -1, -1] = np.nan, np.inf

    def gradient(x, of_variance):
        y, pull_back = jax.vjp(
            lambda x: jaxpool.moments_pool2d(x, kernel, 1, implementation="native"), x
        )
        return pull_back(jaxpool.Moments(jnp.ones_like(y.mean), of_variance))[0]

    used = np.ones((1, 13 - kernel, 13 - kernel, channels), np.float32)
    used[0, 0, 0] = used[0, -1, -1] = 0
    got, expected = (on_every_set(gradient, cells, used)[0] for cells in (x, clean))
    assert np.isfinite(got).all()
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_blur_gives_each_item_its_own_filter():
    x = integers((6, 5, 8, 8), np.float32)
    filters = np.float32([[1, 2, 1], [1, 2, 1], [0, 4, 0], [2, 0, 2], [2, 0, 2], [1, 1, 2]])

    def step(implementation, x, coefficients):
        options = {"coefficients": coefficients, "layout": "CHW", "implementation": implementation}
        y, pull_back = jax.vjp(lambda x: jaxpool.blur_pool(x, 3, 2, **options), x)
        return y, pull_back(y)

    got, expected = (jax.vmap(partial(step, how))(x, filters) for how in ("native", "reference"))
    jax.tree.map(assert_equal, got, expected)


@pytest.mark.parametrize("divisor", [3, 9, 49, 961, 2**20 - 1, 2**20 + 1])
def test_a_mean_is_rounded_as_by_a_true_division(divisor):
    # Sorting keeps tiny sums, for which a whole block is really divided, away from the others.
    bits = np.sort(np.random.default_rng(0).integers(0, 2**32, 2**18, np.uint32))
    x = np.append(bits.view(np.float32), np.float32([np.inf, -np.inf, 0] * 64))[None]
    operation = WindowSum(Window([Sliding(1, 1, 1)], (-2,)), divisor)
    mean, _ = on_every_set(lambda x: kernels.over_windows(operation, x), x)
    with np.errstate(all="ignore"):
        expected = x / np.float32(divisor)
        # XLA's threads flush what is subnormal.
        kept = (x == 0) | ~(np.abs(expected) <= np.finfo(np.float32).tiny)
    assert_equal(mean[kept], expected[kept])


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int8])
@pytest.mark.parametrize("layout", ["NLC", "NCL"])
def test_unpooling_keeps_the_last_of_equal_indices(layout, dtype):
    shape, size = (2, 70, 900), 2000
    values, g = integers(shape, dtype), integers((*shape[:2], size), dtype)
    indices = np.random.default_rng(1).integers(-50, size + 50, shape, np.int32)
    last = np.full(g.shape, -1)
    item, channel, position = np.nonzero((indices >= 0) & (indices < size))
    np.maximum.at(last, (item, channel, indices[item, channel, position]), position)

    def stored(array):
        return array.swapaxes(1, 2) if layout == "NLC" else array

    def unpool(values):
        options = {"output_size": size, "layout": layout, "implementation": "native"}
        return stored(jaxpool.max_unpool(stored(values), stored(indices), **options))

    result, methods = on_every_set(unpool, values)
    assert_equal(result, np.where(last >= 0, np.take_along_axis(values, last, -1), dtype(0)))
    assert methods == "scatter"
    if dtype is not np.int8:
        gradient, _ = on_every_set(lambda values, g: jax.vjp(unpool, values)[1](g)[0], values, g)
        inside = indices.clip(0, size - 1)
        stayed = (inside == indices) & (np.take_along_axis(last, inside, -1) == np.arange(900))
        assert_equal(gradient, np.where(stayed, np.take_along_axis(g, inside, -1), dtype(0)))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_precision_value_passes_through_max(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 1, -1)
    result = kernels.over_windows(WindowMax(Window([Sliding(1, 1, 1)], (-2,))), jnp.asarray(x))
    with np.errstate(invalid="ignore"):
        # XLA's threads flush what is subnormal in float32.
        kept = ~(np.abs(np.float64(x)) < np.finfo(np.float32).tiny)
    assert_equal(np.asarray(result)[kept], x[kept])


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("divisor", [1, 2, 3])
def test_half_precision_sums_are_rounded_once_to_even(dtype, divisor):
    # Each value with its neighbour makes every tie, and overflows at the top of the range.
    bits = np.arange(2**16, dtype=np.uint16)
    x = np.stack([bits, bits + np.uint16(1)]).view(dtype)
    window = Window((Sliding.over_all(2),), (-2,))
    result = np.asarray(kernels.over_windows(WindowSum(window, divisor), jnp.asarray(x)))[0]
    with np.errstate(all="ignore"):
        expected = (np.float32(x).sum(0) / np.float32(divisor)).astype(dtype)
        kept = ~(np.abs(np.float64(x)) < 4 * np.finfo(np.float32).tiny).any(0)
    assert_equal(result[kept], expected[kept])


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(
    ("shape", "channels_last"), [((2**22,), False), ((2**18, 40), True), ((2**18, 3), True)]
)
def test_long_sums_keep_their_precision(shape, channels_last):
    window = Window((Sliding.over_all(shape[0]),), spatial_dims(1, channels_last))
    mean = kernels.over_windows(WindowSum(window, "real"), jnp.full(shape, 0.1, jnp.float32))
    np.testing.assert_allclose(mean, 0.1, rtol=4e-6)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("cells", [2**15 - 2, 2**15, 2**17, 2**21 + 2])
def test_quantized_mean_tells_a_tie_from_its_neighbours(cells):
    # The means are 254.5 and 253.5, and one cell's worth above and below each.
    bases, nudges = np.repeat([254, 253], 3), np.tile([-1, 0, 1], 2)
    x = np.uint8(bases[:, None]) + (np.arange(cells) < (cells // 2 + nudges)[:, None])
    window = Window((Sliding.over_all(cells),), (-1,))
    mean = kernels.quantized_mean(
        QuantizedMean(window, "real"), jnp.asarray(x), jnp.zeros((1, 1), jnp.int32)
    )
    assert mean.ravel().tolist() == [254, 254, 255, 253, 254, 254]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("divisor", [-(2**31), 2**31 - 1])
def test_quantized_mean_takes_any_int32_divisor(divisor):
    cells = 2**23 - 1
    window = Window((Sliding.over_all(2047), Sliding.over_all(4097)), (-2, -1))
    x = jnp.full((2047, 4097), -128, jnp.int8)
    assert 0.5 < 255 * x.size / abs(divisor) < 1 and x.size <= cells
    mean = kernels.quantized_mean(
        QuantizedMean(window, divisor), x, jnp.full((1, 1), 127, jnp.int32)
    )
    assert mean.item() == (126 if divisor > 0 else 127)


def test_all_threads_treat_subnormals_alike():
    x = jnp.asarray(np.full((8, 128, 128, 32), 1e-40, np.float32))
    for _ in range(5):
        sums = jaxpool.sum_pool2d(x, 2, implementation="native")
        assert np.unique(np.asarray(sums).view(np.uint32)).size == 1


def test_calls_from_many_threads_do_not_disturb_each_other():
    def job(name):
        shape, layout, window, *_ = CASES[name]

        def loss(x):
            y = jaxpool.max_pool(x, *window, layout=layout, implementation="native")
            return (y * jaxpool.avg_pool(x, *window, layout=layout, implementation="native")).sum()

        gradient = jax.jit(jax.grad(loss))
        x = jnp.asarray(integers(shape, np.float32))
        expected = np.asarray(gradient(x))
        return lambda: all(np.array_equal(gradient(x), expected) for _ in range(10))

    jobs = [job(name) for name in ("one pass", "scans", "shuffled", "transposed")]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda run: run(), jobs * 4))


def call_handler(
    x=(1, 1, 1, 4, 1),
    y=(1, 1, 1, 2, 1),
    dtype=np.float32,
    width=None,
    mask=None,
    values=1,
    **changes,
):
    """A valid sum over pairs, but for the changes."""
    unit = [0, 1, 1, 1, 1, 1, 0, 0]
    operands = [np.resize(np.array(values, dtype), x), *([] if mask is None else [mask])]
    shapes = [*(operand.shape for operand in operands), y]
    attributes = kernels.attributes(WindowSum(Window([], (-2,)))) | {
        "masked": mask is not None,
        "axes": np.int64([*unit, *unit, *(width or [0, 4, 2, 2, 2, 1, 0, 0])]),
        "shapes": np.int64([size for shape in shapes for size in (len(shape), *shape)]),
    }
    call = jax.ffi.ffi_call(library.TARGET, jax.ShapeDtypeStruct(y, np.float32))
    return np.asarray(call(*operands, **attributes | changes))


@pytest.mark.quick
def test_handler_accepts_the_call_that_the_next_test_spoils():
    assert call_handler().ravel().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("modes", "expected"), [("symmetric", [6, 14]), ("zeros,none,circular", [10, 10])]
)
def test_handler_takes_one_padding_mode_or_one_for_each_axis(modes, expected):
    width = [0, 4, 2, 4, 4, 1, 2, 2]
    result = call_handler(width=width, padding_mode=modes, values=[1, 2, 3, 4])
    assert result.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": (1, 1, 1, 3, 1)}, "sizes that the windows describe"),
        ({"y": (1, 1, 1, 3, 1)}, "sizes that the windows describe"),
        ({"y": (2, 1, 1, 2, 1)}, "batch and channels"),
        ({"x": (4,)}, "must have the axes"),
        ({"dtype": np.int32}, "does not serve this dtype"),
        ({"dtype": np.float16}, "dtype of the operand"),
        ({"width": [0, 4, 2, 2, 0, 1, 0, 0]}, "sizes and steps"),
        ({"width": [0, 4, 2, 2**40, 2, 1, 0, 0]}, "sizes and steps"),
        ({"width": [0, 4, 2, 2, 2, 1, -1, 0]}, "padding"),
        ({"width": [0, 4, 2, 2**20, 2, 2**20, 0, 0]}, "too far out"),
        ({"width": [1, 4, 2, 1, 1, 1, 0, 0]}, "kernel of bins"),
        ({"axes": np.int64([1])}, "24 entries"),
        ({"shapes": np.int64([5, 1, 1, 1, 4, 1])}, "must have a shape"),
        ({"shapes": np.int64([5, 2, 1, 1, 4, 1, 5, 2, 1, 1, 2, 1])}, "as many elements"),
        ({"shapes": np.int64([2, -2, -2, 1, 2])}, "negative or too large"),
        ({"dtype": np.int8}, "must be int32"),
        ({"mask": np.ones((1, 1, 1, 4, 1), np.float32)}, "must be boolean"),
        ({"mask": np.ones((1, 1, 1, 3, 1), bool)}, "full size"),
        ({"mask": np.ones((2, 1, 1, 4, 1), bool)}, "divide the batch"),
        ({"mask": np.ones((1, 1, 1, 4, 2), bool)}, "one channel, or all"),
        (
            {"mask": np.ones(2, bool), "masked": False, "operation": "place_transpose"},
            "indices must",
        ),
        ({"divisor_kind": "unmasked real"}, "only a masked sum"),
        ({"masked": True}, "number of operands"),
        ({"mask": np.ones((1, 1, 1, 4, 1), bool), "masked": False}, "number of operands"),
        ({"padding_mode": "mirror"}, "unknown padding mode"),
        ({"padding_mode": "zeros,reflect"}, "one padding mode, or three"),
        ({"order": np.int64(1)}, "Wrong attribute type"),
        ({"order": "middle"}, "unknown order"),
        ({"operation": "median"}, "unknown operation"),
        ({"operation": "put"}, "number of operands"),
        ({"operation": "window_argmax"}, "number of results"),
        ({"divisor_kind": "some"}, "kind of divisor"),
        ({"divisor": np.int64(0)}, "divisor is 0"),
    ],
)
def test_handler_refuses_a_call_that_does_not_add_up(changes, message):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        call_handler(**changes)


def test_the_environment_forces_an_instruction_set():
    script = (
        "from jaxpool._src.backends.native import library; print(library.load().instruction_set)"
    )
    environment = os.environ | {"JAXPOOL_INSTRUCTION_SET": "baseline"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == "baseline"


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("JAXPOOL_INSTRUCTION_SET", "mmx")
    with pytest.raises(ValueError, match=r"'mmx' is not available.*baseline"):
        library.Library(library.PATH)


@pytest.mark.parametrize(("content", "reason"), [(None, "not built"), ("text", "not be loaded")])
def test_without_a_library_the_kernels_say_why(monkeypatch, tmp_path, content, reason):
    monkeypatch.setattr(library, "PATH", tmp_path / "libjaxpool.so")
    if content:
        library.PATH.write_text(content)
    window = Window((Sliding(4, 2, 2, 2),), (-1,))
    x = jax.ShapeDtypeStruct((4,), np.float32)
    assert (
        reason
        in backend.rules(Target(("cpu",)))[WindowMax].objection(WindowMax(window), [x]).reason
    )
