"""Pools a photograph, draws the results and their gradients, and times it beside reduce_window."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import jaxpool
from examples import photo

Pool = Callable[[Array], Array]

# Larger pictures are shrunk, which keeps the windows visible and the timing short.
LONGEST_SIDE = 800
WINDOW = 8
DETAIL = 6 * WINDOW
ROUNDS = 9

DRAWN: dict[str, Pool] = {
    "max_pool2d": lambda x: jaxpool.max_pool2d(x, WINDOW, padding="SAME"),
    "min_pool2d": lambda x: jaxpool.min_pool2d(x, WINDOW, padding="SAME"),
    "avg_pool2d": lambda x: jaxpool.avg_pool2d(x, WINDOW, padding="SAME", count_include_pad=False),
    # The division brings the norm of a white window back to 1.
    "lp_pool2d, p=4": lambda x: jaxpool.lp_pool2d(x, 4, WINDOW, padding="SAME") / WINDOW**0.5,
}


def _reduce_window(x: Array, start: float, combine: Callable[..., Array], stride: int) -> Array:
    """Reduces 3×3 windows with a padding of 1, as Flax, Haiku and Equinox do."""
    padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
    return lax.reduce_window(x, start, combine, (1, 3, 3, 1), (1, stride, stride, 1), padding)


TIMED: dict[str, tuple[Pool, Pool]] = {
    "max 3x3, stride 2": (
        lambda x: jaxpool.max_pool2d(x, 3, stride=2, padding=1),
        lambda x: _reduce_window(x, -np.inf, lax.max, 2),
    ),
    "avg 3x3, stride 1": (
        lambda x: jaxpool.avg_pool2d(x, 3, stride=1, padding=1),
        lambda x: _reduce_window(x, 0.0, lax.add, 1) / 9,
    ),
}


def with_gradient(pool: Pool, x: Array) -> tuple[Array, Array]:
    """The result, and the gradient of half its squared norm."""
    y, backward = jax.vjp(pool, x)
    return y, backward(y)[0]


def draw(x: Array) -> Figure:
    """The picture and its pooled versions, above a detail and the gradient that reaches it."""
    height, width, _ = x.shape
    top, left = (max(0, size - DETAIL) // 2 // WINDOW * WINDOW for size in (height, width))
    detail = x[top : top + DETAIL, left : left + DETAIL]

    figure = Figure(figsize=(14, 6.6), layout="constrained")
    figure.suptitle(f"Pooling with {WINDOW}×{WINDOW} windows, and where the gradient goes")
    results, gradients = figure.subplots(2, 1 + len(DRAWN))
    results[0].imshow(x)
    results[0].set_title(f"input\n{height}×{width}")
    corner, (rows, columns, _) = (left - 0.5, top - 0.5), detail.shape
    results[0].add_patch(Rectangle(corner, columns, rows, fill=False, color="lime"))
    gradients[0].imshow(detail)
    gradients[0].set_title("the marked detail")

    for (name, pool), result, gradient in zip(
        DRAWN.items(), results[1:], gradients[1:], strict=True
    ):
        y = pool(x)
        result.imshow(np.clip(y, 0, 1))
        result.set_title(f"{name}\n{y.shape[0]}×{y.shape[1]}")
        pooled, backward = jax.vjp(pool, detail)
        [share] = backward(jnp.ones_like(pooled))
        # Each colour channel has its own winners, so the gradient is itself a colour picture.
        gradient.imshow(share / max(float(share.max()), 2 / WINDOW**2))
        gradient.set_title("its gradient, by channel")
    for axes in figure.axes:
        axes.set_axis_off()
    return figure


def median_times(functions: list[Callable[[Array], Any]], x: Array) -> list[float]:
    """Milliseconds for each function, taking turns. They must agree on the result."""
    compiled = [jax.jit(function) for function in functions]
    first, *others = (jax.tree.leaves(function(x)) for function in compiled)
    for other in others:
        for ours, theirs in zip(first, other, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
    seconds: list[list[float]] = [[] for _ in compiled]
    for _ in range(ROUNDS):
        for function, samples in zip(compiled, seconds, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(function(x))
            samples.append(time.perf_counter() - start)
    return [1e3 * statistics.median(samples) for samples in seconds]


def print_times(title: str, x: Array) -> None:
    print(f"\n{title}, shape {x.shape}")
    print(f"  {'':34}{'jaxpool':>10}{'reduce_window':>15}{'speed-up':>10}  served by")
    for name, pools in TIMED.items():
        training = [functools.partial(with_gradient, pool) for pool in pools]
        for mode, functions in (("forward", list(pools)), ("with gradient", training)):
            ours, theirs = median_times(functions, x)
            used = sorted({choice.implementation for choice in jaxpool.explain(functions[0], x)})
            times = f"{ours:7.2f} ms{theirs:12.2f} ms{theirs / ours:9.1f}x"
            print(f"  {name:19}{mode:15}{times}  {', '.join(used)}")


def feature_maps(x: Array) -> Array:
    """Random mixtures of the picture's colours, in the shape that a ResNet's max pool takes."""
    mixtures = jax.random.uniform(jax.random.key(0), (3, 64)) / 3
    return (jaxpool.adaptive_avg_pool2d(x, 112) @ mixtures)[None]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    photo.add_argument(parser)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the figure's folder")
    args = parser.parse_args(argv)

    image = args.image
    if max(image.size) > LONGEST_SIDE:
        print(f"Shrinking the picture from {image.height}x{image.width}")
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    x = jnp.asarray(np.asarray(image, np.float32) / 255)

    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "demo.png"
    draw(x).savefig(path)
    print(f"Saved the pooled pictures and their gradients to {path}")

    print(f"Timing on {jax.devices()[0].device_kind}: float32, compiled, median of {ROUNDS} calls")
    print_times("The picture", x[None])
    print_times("Feature maps made from it", feature_maps(x))


if __name__ == "__main__":
    main()
