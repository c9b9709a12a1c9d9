"""`multiscale_roi_align` against torchvision's recorded results and the oracle."""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import regions_oracle
from comparison import assert_same, lightly_optimized, sample

import jaxpool

pytestmark = [pytest.mark.slow, pytest.mark.lightly_optimized]

RECORDED = dict(np.load(Path(__file__).parents[1] / "data" / "torchvision_pyramid.npz"))
SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]


def step(pool, features, g):
    y, pull_back = jax.vjp(pool, features)
    return y, *pull_back(g)[0]


@pytest.mark.parametrize(
    ("implementation", "case"),
    [
        pytest.param("native", 0, marks=pytest.mark.quick),
        *[("native", 1), ("native", 2), ("xla", 0), ("xla", 1), ("reference", 0), ("lax", 1)],
    ],
    indirect=["implementation"],
)
def test_torchvisions_results_and_gradients(implementation, case):
    pool = functools.partial(
        jaxpool.multiscale_roi_align,
        boxes=RECORDED["boxes"],
        output_size=RECORDED["g"].shape[-2:],
        spatial_scales=SCALES,
        layout="NCHW",
        implementation=implementation,
        **json.loads(str(RECORDED["cases"]))[case],
    )
    features = [RECORDED[f"x{level}"] for level in range(4)]
    results = jax.jit(step, static_argnums=0)(pool, features, RECORDED["g"])
    keys = f"y{case}", *(f"dx{case}_{level}" for level in range(4))
    for actual, key in zip(results, keys, strict=True):
        allowed = 1e-6 * np.abs(RECORDED[key]).max()
        np.testing.assert_allclose(actual, RECORDED[key], rtol=0, atol=allowed)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_level_follows_the_geometric_mean_of_the_sides(rank):
    """Each level holds its own number. Sizes lie at, just below and between the bounds."""
    sizes = np.outer([1, 1 - 1e-5, 1.4], [14, 56, 112, 224, 448, 896]).reshape(-1, 1)
    sides = sizes * [[1], [4, 0.25], [2, 2, 0.25]][rank - 1]
    odd = [[0, 900, 900][:rank], [-900] * rank, [900, -900, -900][-rank:]]
    sides = np.vstack([sides, odd]).astype(np.float32)
    features = [np.full((2,) * rank + (1,), level, np.float32) for level in range(1, 5)]
    # The one sample of a box lies at its centre, which is in every level.
    boxes = np.hstack([-sides / 2, sides / 2])
    options = {"spatial_scales": SCALES, "sampling_ratio": 1, "aligned": True}
    expected = np.array([regions_oracle.pyramid_level(box, SCALES) for box in boxes])
    assert expected[:6].tolist() == [0, 0, 1, 2, 3, 3]
    assert not expected[-3:].any()
    assert_same(jaxpool.multiscale_roi_align(features, boxes, 1, **options).ravel(), expected + 1)


FEATURES = [sample((2, *sizes, 3), seed=i) for i, sizes in enumerate([(5, 4), (9, 12), (3, 3)])]
BOXES = np.array([[0.3, 1.2, 4.4, 5.05], [-1.4, 2.15, 7.7, 3.9], [2.2, 0.45, 2.9, 4.1]] * 2, "f")
IMAGES, LEVELS = np.array([1, 0, 1, -1, 0, 1]), np.array([2, 1, 0, 1, -1, 3])
CHOSEN = {"spatial_scales": (0.7, 1.5, 0.3), "batch_indices": IMAGES}


@pytest.mark.parametrize("ratio", [2, -1])
def test_given_levels_and_any_scales(ratio, implementation):
    """A box whose level or image is out of range gives zeros, even if it is NaN."""
    boxes, g = np.where(np.arange(6)[:, None] < 3, BOXES, np.nan), sample((6, 2, 3, 3), seed=5)
    options = CHOSEN | {"output_size": (2, 3), "sampling_ratio": ratio}

    def run(features, levels):
        given = options | {"levels": levels, "implementation": implementation}
        return step(lambda xs: jaxpool.multiscale_roi_align(xs, boxes, **given), features, g)

    y, gradients = regions_oracle.multiscale_roi_align(
        FEATURES, boxes, g=g, levels=LEVELS, **options
    )
    assert not y[3:].any()
    for actual, expected in zip(jax.jit(run)(FEATURES, LEVELS), (y, *gradients), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-6)


@pytest.mark.parametrize("implementation", [None, "lax"])
def test_derivatives_and_maps_over_one_level_and_the_boxes(implementation):
    def pyramid(middle, boxes):
        features, options = [FEATURES[0], middle, FEATURES[2]], CHOSEN | {"levels": LEVELS}
        return jaxpool.multiscale_roi_align(
            features, boxes, 1, **options, sampling_ratio=1, implementation=implementation
        )

    def by_levels(middle, boxes):
        pairs = zip([FEATURES[0], middle, FEATURES[2]], CHOSEN["spatial_scales"], strict=True)
        pool = functools.partial(jaxpool.roi_align, boxes=boxes, output_size=1, sampling_ratio=1)
        return sum(
            pool(x, batch_indices=np.where(level == LEVELS, IMAGES, -1), spatial_scale=scale)
            for level, (x, scale) in enumerate(pairs)
        )

    def derivatives(pool, x, boxes):
        gradient = jax.grad(lambda *arguments: (pool(*arguments) ** 2).sum(), (0, 1))
        return (
            # The second order of "lax" is JAX's own, and slow to compile.
            gradient(x, boxes) if implementation else jax.jvp(gradient, (x, boxes), (x * x, boxes)),
            jax.vmap(pool, (0, None))(jnp.stack([x, -x]), boxes),
            jax.vmap(pool, (None, 0))(x, jnp.stack([boxes, boxes + 1])),
        )

    results = [
        jax.tree.leaves(lightly_optimized(functools.partial(derivatives, pool))(FEATURES[1], BOXES))
        for pool in (pyramid, by_levels)
    ]
    for actual, expected in zip(*results, strict=True):
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32"])
def test_integers_are_pooled_as_floats(dtype):
    masks = [sample((9, 8), dtype), sample((4, 4), dtype)]
    options = {"boxes": BOXES[:3], "output_size": 2, "layout": "HW"}

    def pools(masks):
        scales = {"spatial_scales": np.array([1, 0.5]), "canonical_scale": 24}
        pyramid = jaxpool.multiscale_roi_align(tuple(masks), **options, **scales)
        return pyramid, jaxpool.roi_align(masks[0], **options)

    for actual, expected in zip(pools(masks), pools([x.astype("f") for x in masks]), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_single_level_may_have_any_scale():
    options = {"boxes": BOXES, "output_size": 2, "batch_indices": IMAGES}
    y = jaxpool.multiscale_roi_align(FEATURES[1:2], spatial_scales=[0.7], **options)
    assert_same(y, jaxpool.roi_align(FEATURES[1], spatial_scale=0.7, **options))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"features": FEATURES[0]}, TypeError, r"list of arrays.*\[x\]"),
        ({"features": dict(enumerate(FEATURES))}, TypeError, r"list\(features.values\(\)\)"),
        ({"features": []}, ValueError, "is empty"),
        ({"features": [*FEATURES[:2], None]}, TypeError, r"features\[2\] must be an array"),
        ({"features": [*FEATURES[:2], FEATURES[2][:1]]}, ValueError, "only in their spatial"),
        ({"features": [*FEATURES[:2], FEATURES[2] > 0]}, ValueError, r"features\[2\] is bool"),
        ({"features": [*FEATURES[:2], FEATURES[2][:, :0]]}, ValueError, "empty spatial axis"),
        ({"layout": "NCHW"}, ValueError, 'only in their spatial.*layout="NHWC"'),
        ({"spatial_scales": SCALES}, ValueError, "each of the 3 features, got 4"),
        ({"spatial_scales": [1, 0, 1]}, ValueError, "positive and finite"),
        ({"spatial_scales": [1, 0.5, 0.125]}, ValueError, "halve.*as levels.$"),
        ({"spatial_scales": [0.6, 0.3, 0.15]}, ValueError, "powers of two"),
        ({"spatial_scales": [4, 8, 16]}, ValueError, "look like strides"),
        ({"levels": LEVELS[1:]}, ValueError, r"in the shape \(6,\)"),
        ({"levels": LEVELS * 1.0}, TypeError, r"levels.astype\(int\)"),
        ({"canonical_scale": 0}, ValueError, "positive and finite"),
        ({"canonical_level": np.nan}, ValueError, "canonical_level must lie"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"features": FEATURES, "spatial_scales": SCALES[:3], "batch_indices": IMAGES}
    with pytest.raises(error, match=rf"^multiscale_roi_align: .*{message}"):
        jaxpool.multiscale_roi_align(boxes=BOXES, output_size=2, **arguments | changes)
