"""Trains a small SegNet to rebuild patches of a photograph, with Flax NNX and Optax.

The encoder pools with indices, and the decoder unpools to where those point. So the code in the
middle says what a patch holds, while the indices remember where.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from matplotlib.figure import Figure
from PIL import Image

import jaxpool
from examples import photo

LONGEST_SIDE = 600
PATCH = 24
BATCH = 16


class SegNet(nnx.Module):
    """Two levels down and two up, for pictures of any size from 4×4."""

    def __init__(self, rngs: nnx.Rngs, width: int = 16) -> None:
        self.encode1 = nnx.Conv(3, width, (3, 3), rngs=rngs)
        self.encode2 = nnx.Conv(width, 2 * width, (3, 3), rngs=rngs)
        self.decode2 = nnx.Conv(2 * width, width, (3, 3), rngs=rngs)
        self.decode1 = nnx.Conv(width, width, (3, 3), rngs=rngs)
        self.colours = nnx.Conv(width, 3, (3, 3), rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x = x - 0.5
        levels = []
        for encode in (self.encode1, self.encode2):
            size = x.shape[-3:-1]
            x, indices = jaxpool.max_pool2d_with_indices(nnx.relu(encode(x)), 2)
            levels.append((indices, size))
        for decode in (self.decode2, self.decode1):
            indices, size = levels.pop()
            x = nnx.relu(decode(jaxpool.max_unpool2d(x, indices, output_size=size)))
        return self.colours(x) + 0.5


def split(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """The lower three quarters of a picture for training, and the top to test on."""
    pixels = np.asarray(image, np.float32) / 255
    cut = image.height // 4
    return pixels[cut:], pixels[:cut]


def patches(pixels: np.ndarray, count: int, rng: np.random.Generator) -> Array:
    tops, lefts = (rng.integers(size - PATCH + 1, size=count) for size in pixels.shape[:2])
    corners = zip(tops, lefts, strict=True)
    return jnp.asarray(np.stack([pixels[i : i + PATCH, j : j + PATCH] for i, j in corners]))


def squared_error(model: SegNet, batch: Array) -> Array:
    return optax.squared_error(model(batch), batch).mean()


@nnx.jit
def _step(model: SegNet, optimizer: nnx.Optimizer, batch: Array) -> Array:
    loss, gradients = nnx.value_and_grad(squared_error)(model, batch)
    optimizer.update(model, gradients)
    return loss


def train(model: SegNet, pixels: np.ndarray, steps: int) -> Iterator[float]:
    """Updates `model` in place, and yields each step's loss."""
    rate = optax.cosine_decay_schedule(5e-3, steps)
    optimizer = nnx.Optimizer(model, optax.adam(rate), wrt=nnx.Param)
    rng = np.random.default_rng(0)
    for _ in range(steps):
        yield float(_step(model, optimizer, patches(pixels, BATCH, rng)))


def draw(original: Array, rebuilt: Array) -> Figure:
    figure = Figure(figsize=(8, 5.4), layout="constrained")
    pictures = {"the part left out of training": original, "rebuilt": rebuilt}
    for axes, (title, picture) in zip(figure.subplots(2), pictures.items(), strict=True):
        axes.imshow(np.clip(picture, 0, 1))
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.segnet", description=__doc__)
    photo.add_argument(parser)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the figure's folder")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error(f"--steps must be at least 1, got {args.steps}")
    args.image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    seen, unseen = split(args.image)
    if min(unseen.shape[:2]) < PATCH:
        parser.error(
            f"the picture must be at least {PATCH} pixels wide and {4 * PATCH} high once it fits "
            f"into {LONGEST_SIDE}x{LONGEST_SIDE}, but is {args.image.width}x{args.image.height}"
        )

    model = SegNet(nnx.Rngs(0))
    held_out = jnp.asarray(unseen)
    before = float(squared_error(model, held_out))
    for step, loss in enumerate(train(model, seen, args.steps), start=1):
        if step % 50 == 0:
            print(f"step {step:4}  mean squared error {loss:.4f}")
    after = float(squared_error(model, held_out))
    print(f"On the part left out: {before:.4f} before training, {after:.4f} after")

    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "segnet.png"
    draw(held_out, model(held_out)).savefig(path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
