"""`roi_align` and `roi_max_pool` against torchvision's recorded results and the oracle."""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import regions_oracle
from comparison import (
    LAYOUTS,
    assert_rounded,
    assert_same,
    enable_x64,
    lightly_optimized,
    require,
    sample,
)

import jaxpool

pytestmark = pytest.mark.slow

RECORDED = dict(np.load(Path(__file__).parents[1] / "data" / "torchvision_boxes.npz"))
ADAPTIVE = functools.partial(jaxpool.roi_align, aligned=True)
TWO_SAMPLES = functools.partial(jaxpool.roi_align, sampling_ratio=2)


def step(pool, x, g, *arrays):
    y, pull_back = jax.vjp(lambda x: pool(x, *arrays), x)
    return y, pull_back(g)[0]


@pytest.mark.lightly_optimized
@pytest.mark.parametrize(
    ("implementation", "case"),
    [
        *(pytest.param("native", i, marks=[pytest.mark.quick] * (i in (1, 4))) for i in range(6)),
        # All back ends share the tables of bins. Pure JAX adds only the samples' positions.
        ("xla", 3),
    ],
    indirect=["implementation"],
)
def test_torchvisions_results_and_gradients(implementation, case):
    name, options = json.loads(str(RECORDED["cases"]))[case]
    function = {"roi_align": jaxpool.roi_align, "roi_pool": jaxpool.roi_max_pool}[name]
    options |= {"layout": "NCHW", "implementation": implementation}

    def pool(x, rois):
        images = rois[:, 0].astype(int)
        return function(x, rois[:, 1:], RECORDED["g"].shape[2:], batch_indices=images, **options)

    # With full optimization, since that is what would move an edge.
    results = jax.jit(step, static_argnums=0)(pool, *(RECORDED[k] for k in ("x", "g", "rois")))
    for actual, key in zip(results, (f"y{case}", f"dx{case}"), strict=True):
        allowed = 0 if name == "roi_pool" else 1e-6 * np.abs(RECORDED[key]).max()
        np.testing.assert_allclose(actual, RECORDED[key], rtol=0, atol=allowed)


def random_boxes(sizes, count=12):
    """Boxes in and around an image. The last are inverted, empty, oversized and not finite."""
    rng, sizes = np.random.default_rng(len(sizes)), np.array(sizes[::-1])
    low = rng.uniform(-2, sizes, (count, len(sizes)))
    boxes = np.hstack([low, low + rng.uniform(0, sizes, low.shape)]).astype(np.float32)
    boxes[:3] = boxes[:3].round()
    boxes[-4] = *(sizes - 1), *(sizes * 0.2)
    boxes[-3] = 1
    boxes[-2] = *(-2.1 * sizes), *(2.3 * sizes)
    boxes[-1, 0] = np.nan
    return boxes


INVERTIBLE = {"sampling_ratio": 3, "aligned": True}
# Between them, the channels fill every kind of block of the kernels, on every instruction set.
CASES = {
    "adaptive-1d": ("roi_align", (23,), (4,), 3, "float32", "special", {"aligned": True}),
    "adaptive-2d": (
        "roi_align",
        (9, 13),
        (3, 2),
        147,
        "bfloat16",
        "normal",
        {"spatial_scale": 0.7},
    ),
    "inverted-2d": ("roi_align", (7, 5), (2, 3), 19, "float32", "special", INVERTIBLE),
    "fixed-3d": ("roi_align", (4, 5, 6), (2, 1, 3), 2, "float16", "normal", {"sampling_ratio": 1}),
    "max-1d": ("roi_max_pool", (23,), (4,), 1, "float16", "ties", {"spatial_scale": 0.7}),
    "max-2d": ("roi_max_pool", (9, 13), (3, 2), 147, "float32", "special", {}),
    "max-3d": ("roi_max_pool", (4, 5, 6), (2, 1, 3), 5, "bfloat16", "special", {}),
}


@functools.cache
def case_arrays(case):
    name, sizes, outs, channels, dtype, kind, options = CASES[case]
    x, boxes = sample((3, *sizes, channels), dtype, kind), random_boxes(sizes)
    images = np.array([0, 2, 2, -1, 0, 3, 2, 0, 2, 0, 2, 0])
    boxes[3] = np.inf
    g = sample((len(boxes), *outs, channels), dtype, seed=1)

    def expected(x, g):
        return getattr(regions_oracle, name)(x, boxes, outs, images, g, **options)

    sizes = (
        expected(np.abs(x), np.abs(g)) if name == "roi_align" else (None, expected(x, abs(g))[1])
    )
    pool = functools.partial(getattr(jaxpool, name), output_size=outs, **options)
    return pool, (x, g, boxes, images), expected(x, g), sizes


def check_case(case, layout, implementation):
    pool, arrays, expected, sizes = case_arrays(case)
    at = -1 if layout == "channels_last" else 1

    def laid_out(x, boxes, images):
        x = jnp.moveaxis(x, -1, at)
        y = pool(x, boxes, batch_indices=images, layout=layout, implementation=implementation)
        return jnp.moveaxis(y, at, -1)

    run = lightly_optimized(lambda x, g, *rest: (laid_out(x, *rest), *step(laid_out, x, g, *rest)))
    results = jax.device_get(run(*arrays))
    for actual, which in zip(results, (0, 0, 1), strict=True):
        assert actual.dtype == arrays[0].dtype
        if sizes[which] is None:
            assert_same(actual, expected[which])
        else:
            assert_rounded(actual, expected[which], sizes[which], steps=12)


@pytest.mark.parametrize("case", CASES)
def test_the_oracle(case, implementation):
    # Pure JAX only moves the channels, so one case of each function is enough for that.
    if implementation == "native":
        for layout in LAYOUTS:
            check_case(case, layout, implementation)
    else:
        check_case(case, LAYOUTS[case in ("inverted-2d", "max-3d")], implementation)


@pytest.mark.lightly_optimized
def test_long_sums_of_samples_stay_accurate(implementation):
    """The boxes spread their samples over several cells, between two, and onto one at the edge."""
    x = np.full((3, 8, 8, 1), 0.1, np.float32)
    boxes = np.array([[[1, 1, 5, 6]], [[1.2, 1.2, 1.3, 1.3]], [[0, 0, 0.25, 0.25]]], np.float32)
    pool = functools.partial(ADAPTIVE, sampling_ratio=1000, implementation=implementation)
    y, dx = jax.jit(lambda x: step(pool, x, np.ones((3, 1, 1, 1, 1), "f"), boxes, 1))(x)
    np.testing.assert_allclose(y, 0.1, rtol=3e-6)
    np.testing.assert_allclose(np.asarray(dx, float).sum((1, 2, 3)), 1, rtol=3e-6)


@pytest.mark.lightly_optimized
def test_many_fixed_samples_in_pure_jax_match_the_kernels(native):
    """Only the short bins have samples that share cells, and 17 boxes leave a short last chunk."""
    x, boxes = sample((90, 5, 2)), random_boxes((90, 5), 18)[:-1]
    g = sample((17, 1, 2, 2), seed=1)
    options = {"output_size": (1, 2), "sampling_ratio": 17, "aligned": True}
    ours, theirs = (
        step(functools.partial(jaxpool.roi_align, **options, implementation=how), x, g, boxes)
        for how in ("xla", "native")
    )
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)


@pytest.mark.lightly_optimized
@pytest.mark.parametrize("ratio", [2, -1])
def test_a_nan_or_infinity_changes_no_derivative_of_a_box_that_is_beside_it(ratio, implementation):
    """Every cell that no box reads is spoiled, cell 0 and the rest of each tile among them."""
    boxes, clean = np.array([[2.7, 3.4], [5.6, 9.3], [-9, -5]], np.float32), sample((12, 2))
    unread = ~np.isin(np.arange(12), [2, 3, 5, 6, 7, 8, 9])
    spoiled = np.where(unread[:, None], np.float32([np.nan, np.inf]), clean)

    @jax.jit
    @functools.partial(jax.value_and_grad, argnums=(0, 1, 2))
    def loss(x, boxes, scale):
        options = {"spatial_scale": scale, "implementation": implementation}
        return (ADAPTIVE(x, boxes, 1, sampling_ratio=ratio, **options) ** 2).sum()

    results = [jax.tree.leaves(loss(x, boxes, 1.0)) for x in (spoiled, clean)]
    for actual, expected in zip(*results, strict=True):
        assert np.abs(expected).sum() > 0
        assert_same(actual, expected)


@pytest.mark.lightly_optimized
def test_the_edges_of_a_maximum_are_rounded_in_the_dtype_of_the_input():
    """With a bin's length in float32, 57 cells in 7 bins end one cell late, as the manual says."""
    widths = np.arange(1, 200)
    boxes, ramp = np.column_stack([0 * widths, widths - 1]), np.arange(200.0)[:, None]
    results = {}
    with enable_x64():
        for dtype in ("float32", "float64"):
            x, corners = ramp.astype(dtype), boxes.astype(dtype)
            g, results[dtype] = np.zeros((199, 7, 1)), jaxpool.roi_max_pool(x, corners, 7)
            expected, _ = regions_oracle.roi_max_pool(x[None], corners, (7,), 0 * widths, g)
            assert_same(results[dtype], expected)
    assert [np.asarray(y)[56, -1, 0] for y in results.values()] == [57, 56]


SMOOTH_BOXES = np.array([[0.3, 1.2, 4.4, 5.05], [-1.4, 2.15, 7.7, 3.9], [2.2, 0.45, 2.9, 4.1]])


@pytest.mark.parametrize("options", [{"aligned": True}, {"sampling_ratio": 2, "layout": "NCHW"}])
def test_derivatives_by_boxes_and_scale_match_differences_of_the_oracle(options, native):
    x, g = sample((1, 7, 7, 7)), sample((3, 2, 2, 7), seed=1)
    by_x, by_boxes, by_scale = sample(x.shape, seed=2), sample((3, 4), seed=3), np.float32(0.4)
    at = 1 if "layout" in options else -1
    plain = {key: value for key, value in options.items() if key != "layout"}

    def oracle(t, u=0.0):
        """The result and the gradient by `x`, after moving everything by `t` and boxes by `u`."""
        boxes = SMOOTH_BOXES + (t + u) * by_boxes.astype(float)
        moved, scale = x + t * by_x.astype(float), 0.9 + t * float(by_scale)
        return regions_oracle.roi_align(moved, boxes, (2, 2), [0] * 3, g, scale, **plain)

    def pool(x, boxes, scale):
        x = jnp.moveaxis(x, -1, at)[0]
        y = jaxpool.roi_align(x, boxes, 2, spatial_scale=scale, **options, implementation="native")
        return jnp.moveaxis(y, at, -1)

    def both(*arguments):
        y, pull_back = jax.vjp(pool, *arguments)
        return y, pull_back(g)

    point, direction = (x, SMOOTH_BOXES.astype("f"), np.float32(0.9)), (by_x, by_boxes, by_scale)
    (_, first), (tangent, second) = lightly_optimized(lambda p, d: jax.jvp(both, p, d))(
        point, direction
    )
    h = 1e-4
    slope, gradient_slope = ((a - b) / (2 * h) for a, b in zip(oracle(h), oracle(-h), strict=True))
    np.testing.assert_allclose(tangent, slope, atol=2e-5)
    np.testing.assert_allclose(second[0], gradient_slope, atol=2e-5)
    projected = sum(np.vdot(a, b) for a, b in zip(first, direction, strict=True))
    np.testing.assert_allclose(projected, np.vdot(slope, g), rtol=1e-4)
    mixed = sum(a * b * np.vdot(oracle(a * h, b * h)[0], g) for a in (1, -1) for b in (1, -1))
    np.testing.assert_allclose(np.vdot(second[1], by_boxes), mixed / (4 * h * h), rtol=1e-3)


@pytest.mark.parametrize(("how", "ratio"), [("xla", 2), ("lax", -1)])
def test_derivatives_by_boxes_in_pure_jax_match_the_kernels(how, ratio, native):
    x, boxes = sample((7, 3)), SMOOTH_BOXES[:, ::2].astype("f")

    def curvature(how):
        def loss(x, boxes):
            y = jaxpool.roi_align(x, boxes, 2, sampling_ratio=ratio, implementation=how)
            return (y**2).sum()

        return jax.jvp(lambda boxes: jax.value_and_grad(loss)(x, boxes), [boxes], [boxes**2])[1]

    for a, b in zip(
        *lightly_optimized(lambda: (curvature(how), curvature("native")))(), strict=True
    ):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
@pytest.mark.parametrize("pool", [ADAPTIVE, jaxpool.roi_max_pool], ids=["align", "max"])
def test_wild_boxes_keep_to_themselves(pool, implementation):
    x = np.ones((2, 6, 8, 1), np.float32)
    boxes = np.array(
        [
            [1, 1, 5, 4],
            [-1e9, -1e9, 2e9, 2e9],
            [-3e38, -3e38, 3e38, 3e38],
            [1e30, 1e30, 2e30, 2e30],
            [1, np.nan, 5, 4],
            [1, 1, np.inf, 4],
            [np.nan] * 4,
            [1, 1, 5, 4],
        ],
        np.float32,
    )
    images = np.array([0, 1, 1, 1, 0, 0, -1, 2**32])

    def loss(x, boxes, scale):
        options = {"batch_indices": images, "spatial_scale": scale}
        y = pool(x, boxes, 1, **options, implementation=implementation).ravel()
        # The square sends a NaN back from each box that gave one.
        return (y**2).sum() / 2, y

    # What keeps NaN from the boxes' gradients is the same for every back end.
    by = (0, 1, 2) if implementation == "native" else (0,)
    (dx, *others), y = lightly_optimized(jax.grad(loss, by, has_aux=True))(x, boxes, 1.0)
    # Samples lie one cell apart, and count from -1 to the size of the axis.
    covering = [7 * 9 / 3e9**2, 0] if pool is ADAPTIVE else [1, 1]
    expected = [1, *covering, 0, np.nan, np.nan, 0, 0]
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(dx[0].sum(), 1, rtol=1e-6)
    assert all(np.isfinite(gradient).all() for gradient in (dx, *others))
    assert not others or not others[0][3:].any()


@pytest.mark.parametrize("pool", [ADAPTIVE, jaxpool.roi_max_pool], ids=["align", "max"])
def test_boxes_for_each_example_in_pure_jax_match_the_kernels(pool, native):
    """Each example has an oversized box, which lasts for many turns, at a place of its own."""
    x, boxes = sample((2, 16, 7, 3)), np.stack([random_boxes((16, 7), 8)[:7]] * 2)
    boxes[1] = boxes[1, ::-1]
    g = sample((2, 7, 2, 2, 3), seed=1)
    pools = [
        functools.partial(pool, output_size=2, implementation=how) for how in ("xla", "native")
    ]
    ours, theirs = lightly_optimized(lambda *a: [step(p, *a) for p in pools])(x, g, boxes)
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-6)


@pytest.mark.parametrize(("images", "boxes", "layout"), [(2, 0, "NHWC"), (0, 2, "NCHW")])
def test_no_boxes_or_no_images(images, boxes, layout, implementation):
    x, g = np.ones((images, 4, 4, 4), "f"), np.ones((boxes, 4, 4, 4), "f")
    options = {"batch_indices": [0] * boxes, "layout": layout}
    pools = [
        functools.partial(pool, output_size=4, **options, implementation=implementation)
        for pool in (ADAPTIVE, jaxpool.roi_max_pool)
    ]
    for y, dx in lightly_optimized(lambda *a: [step(p, *a) for p in pools])(
        x, g, np.ones((boxes, 4), "f")
    ):
        assert_same(y, 0 * g)
        assert_same(dx, 0 * x)


def test_an_array_without_channels_and_integer_boxes_as_a_list():
    x = sample((2, 6, 7))
    y = jaxpool.roi_max_pool(x, [[[1, 0, 3, 4]], [[2, 2, 6, 5]]], [1, np.int8(1)], layout="nhw")
    assert_same(y, np.reshape([x[0, :5, 1:4].max(), x[1, 2:, 2:].max()], (2, 1, 1, 1)))


HEAD = jax.ShapeDtypeStruct((2, 200, 272, 256), np.float32)


@pytest.mark.parametrize(
    ("pool", "implementation", "layout"),
    [
        (ADAPTIVE, "native", "NHWC"),
        (ADAPTIVE, "xla", "NCHW"),
        (TWO_SAMPLES, "xla", "NHWC"),
        (jaxpool.roi_max_pool, "xla", "NCHW"),
    ],
)
def test_a_detector_head_trains_within_three_times_input_plus_output(pool, implementation, layout):
    require(implementation)
    x = HEAD if layout == "NHWC" else jax.ShapeDtypeStruct((2, 256, 200, 272), np.float32)

    def loss(x, boxes, images):
        options = {"batch_indices": images, "layout": layout, "implementation": implementation}
        return (pool(x, boxes, 7, **options) ** 2).sum()

    arguments = x, np.zeros((512, 4), "f"), np.zeros(512, int)
    compiled = lightly_optimized(jax.value_and_grad(loss)).lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 3 * 4 * (x.size + 512 * 49 * 256)


@pytest.mark.parametrize("pool", [TWO_SAMPLES, jaxpool.roi_max_pool], ids=["align", "max"])
def test_vmap_over_boxes_does_not_copy_the_images(pool):
    x = sample((2, 40, 40, 8))
    boxes = np.stack([random_boxes((40, 40), 25)[:-1].reshape(8, 3, 4)] * 2, 1)

    def loss(x):
        y = jax.vmap(lambda boxes: pool(x, boxes, 2))(boxes)
        return (y**2).sum(), y

    def joined(x):
        y = pool(x, boxes.swapaxes(0, 1).reshape(2, 24, 4), 2)
        return (y**2).sum(), y.reshape(2, 8, 3, 2, 2, 8).swapaxes(0, 1)

    compiled = lightly_optimized(jax.grad(loss, has_aux=True)).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes
    for a, b in zip(compiled(x), lightly_optimized(jax.grad(joined, has_aux=True))(x), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)


X, BOXES, IMAGES = np.ones((2, 5, 6, 3), "f"), np.ones((4, 4), "f"), np.zeros(4, int)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"boxes": np.ones((4, 5))}, ValueError, r"boxes\[:, 1:\].*batch_indices=boxes\[:, 0\]"),
        ({"boxes": np.ones(4)}, ValueError, r"box\[None\]"),
        ({"boxes": np.ones((4, 3))}, ValueError, r"\(\*batch, K, 4\)"),
        ({"boxes": [BOXES, BOXES[1:]]}, ValueError, "jnp.concatenate"),
        ({"boxes": BOXES > 0}, TypeError, "real numbers"),
        ({"batch_indices": None}, ValueError, r"\(2, K, 4\).*batch_indices"),
        ({"batch_indices": IMAGES * 1.0}, TypeError, r"batch_indices.astype\(int\)"),
        ({"batch_indices": IMAGES[1:]}, ValueError, r"the shape \(K,\)"),
        ({"x": X[0]}, ValueError, "exactly one batch axis"),
        ({"x": X.astype(np.complex64)}, TypeError, "real numbers"),
        ({"x": X[:, :0]}, ValueError, "empty spatial axis"),
        ({"output_size": (2, 2, 2)}, ValueError, "output_size gives 3.*a box gives 2"),
        ({"output_size": 0}, ValueError, "at least 1"),
        ({"layout": "NCDHW"}, ValueError, "layout gives 3"),
        ({"spatial_scale": (1, 2)}, ValueError, "one number"),
        ({"spatial_scale": 0}, ValueError, "positive and finite"),
        ({"sampling_ratio": 2.0}, TypeError, "takes integers"),
        ({"sampling_ratio": 1025}, ValueError, "limit of 1024"),
        ({"aligned": "yes"}, TypeError, "True or False"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"x": X, "boxes": BOXES, "output_size": 2, "batch_indices": IMAGES}
    with pytest.raises(error, match=rf"^roi_align: .*{message}"):
        jaxpool.roi_align(**arguments | changes)
