"""Classifies a photograph with a pretrained ResNet-18 in JAX, and shows which pixels mattered.

The weights, 47 MB, come from Hugging Face on the first run. PyTorch is not needed.
"""

import argparse
import functools
import json
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import Array, lax
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import jaxpool
from examples import photo

MODEL = "timm/resnet18.a1_in1k"
# That repository does not name its classes; this one's configuration names the same thousand.
CLASS_NAMES = "microsoft/resnet-50"

SIDE = 224
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)

Weights = Mapping[str, Array]


def load_weights() -> Weights:
    """The checkpoint, with PyTorch's names and axis order."""
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {name: jnp.asarray(tensor) for name, tensor in tensors.items()}


def load_class_names() -> list[str]:
    config = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())
    return [config["id2label"][str(i)].split(",")[0] for i in range(1000)]


def crop(image: Image.Image) -> Image.Image:
    """The central square that the network sees."""
    return ImageOps.fit(image, (SIDE, SIDE), Image.Resampling.BICUBIC)


def preprocess(image: Image.Image, layout: str = "NHWC") -> Array:
    """A batch of one normalised image, in `"NHWC"` or `"NCHW"`."""
    x = (np.asarray(crop(image), np.float32)[None] / 255 - MEAN) / STD
    return jnp.asarray(x.transpose(["NHWC".index(axis) for axis in layout]))


def _conv_norm(weights: Weights, conv: str, norm: str, x: Array, stride: int, layout: str) -> Array:
    """A convolution and the batch normalisation after it, at inference."""
    kernel = weights[f"{conv}.weight"]
    padding = [(size // 2, size // 2) for size in kernel.shape[2:]]
    x = lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=(layout, "OIHW", layout)
    )
    per_channel = [-1 if axis == "C" else 1 for axis in layout]
    mean, variance, scale, bias = (
        weights[f"{norm}.{part}"].reshape(per_channel)
        for part in ("running_mean", "running_var", "weight", "bias")
    )
    return (x - mean) * (scale * lax.rsqrt(variance + 1e-5)) + bias


def _block(weights: Weights, name: str, x: Array, layout: str) -> Array:
    shrinks = f"{name}.downsample.0.weight" in weights
    stride = 2 if shrinks else 1
    y = _conv_norm(weights, f"{name}.conv1", f"{name}.bn1", x, stride, layout)
    y = _conv_norm(weights, f"{name}.conv2", f"{name}.bn2", jax.nn.relu(y), 1, layout)
    if shrinks:
        x = _conv_norm(weights, f"{name}.downsample.0", f"{name}.downsample.1", x, stride, layout)
    return jax.nn.relu(x + y)


def stem(weights: Weights, x: Array, layout: str = "NHWC") -> Array:
    """The activation that the max pool takes: 64 channels of 112×112."""
    return jax.nn.relu(_conv_norm(weights, "conv1", "bn1", x, 2, layout))


def forward(
    weights: Weights, x: Array, layout: str = "NHWC", implementation: str | None = None
) -> Array:
    """The logits, of shape `(N, 1000)`."""
    x = stem(weights, x, layout)
    x = jaxpool.max_pool2d(x, 3, stride=2, padding=1, layout=layout, implementation=implementation)
    for stage in (1, 2, 3, 4):
        for block in (0, 1):
            x = _block(weights, f"layer{stage}.{block}", x, layout)
    x = jaxpool.global_avg_pool2d(x, layout=layout, implementation=implementation)
    return x @ weights["fc.weight"].T + weights["fc.bias"]


@functools.partial(jax.jit, static_argnames=("layout", "implementation"))
def logits_and_gradient(
    weights: Weights, x: Array, layout: str = "NHWC", implementation: str | None = None
) -> tuple[Array, Array]:
    """The logits, and the gradient of each image's highest logit by its pixels."""

    def top_logits(x: Array) -> tuple[Array, Array]:
        logits = forward(weights, x, layout, implementation)
        return logits.max(axis=1).sum(), logits

    gradient, logits = jax.grad(top_logits, has_aux=True)(x)
    return logits, gradient


def saliency(gradient: Array, layout: str) -> Array:
    """The first image's gradient as a smoothed map of shape `(H, W, 1)`, at most 1."""
    strength = jnp.abs(gradient).max(axis=layout.index("C"))[0, :, :, None]
    smooth = jaxpool.avg_pool2d(strength, 7, stride=1, padding="SAME", count_include_pad=False)
    return smooth / smooth.max()


def as_text(heat: Array) -> str:
    """A map in characters, which are about twice as tall as they are wide."""
    shades = np.array(list(" .:-=+*#%@"))
    cells = np.asarray(jaxpool.adaptive_avg_pool2d(heat, (24, 48)))[..., 0]
    levels = np.rint(cells / cells.max() * (len(shades) - 1)).astype(int)
    return "\n".join("".join(row) for row in shades[levels])


def draw(image: Image.Image, heat: Array, label: str) -> Figure:
    figure = Figure(figsize=(8, 4.3), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(image)
    left.set_title("what the network sees")
    right.imshow(image.convert("L"), cmap="gray")
    right.imshow(heat[..., 0], cmap="inferno", alpha=0.8)
    right.set_title(f"saliency for '{label}'")
    for axes in (left, right):
        axes.set_axis_off()
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.resnet", description=__doc__)
    photo.add_argument(parser)
    parser.add_argument("--layout", choices=["NHWC", "NCHW"], default="NHWC")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the figure's folder")
    args = parser.parse_args(argv)

    weights, names = load_weights(), load_class_names()
    x = preprocess(args.image, args.layout)
    logits, gradient = logits_and_gradient(weights, x, args.layout)

    probabilities = np.asarray(jax.nn.softmax(logits[0]))
    best = np.argsort(-probabilities)[:5]
    print("Top classes")
    for i in best:
        print(f"  {probabilities[i]:6.1%}  {names[i]}")

    print("\nPooling in the forward and backward pass")
    for choice in jaxpool.explain(logits_and_gradient, weights, x, args.layout):
        print(f"  {choice.function} ({choice.operation}): {choice.implementation}")

    heat = saliency(gradient, args.layout)
    print(f"\nSaliency for '{names[best[0]]}'\n{as_text(heat)}")
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "saliency.png"
    draw(crop(args.image), heat, names[best[0]]).savefig(path)
    print(f"\nSaved {path}")


if __name__ == "__main__":
    main()
