"""Quantizes an activation of the pretrained ResNet-18, and pools it with each runtime's rounding.

It counts the outputs that each runtime's arithmetic changes, and measures the error against pooling
in floating point. None of the runtimes needs to be installed.
"""

import argparse
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxpool
from examples import photo, resnet

# The name to print, the value of `emulate`, and the layout to pool in.
ARITHMETICS = [
    ("exact", None, "NHWC"),
    ("PyTorch, NCHW", "torch", "NCHW"),
    ("PyTorch, NHWC", "torch", "NHWC"),
    ("XNNPACK", "xnnpack", "NHWC"),
    ("LiteRT", "litert", "NHWC"),
    ("ONNX Runtime", "onnxruntime", "NCHW"),
]


class Quantized(NamedTuple):
    values: Array
    scale: float
    zero_point: int


class Outcome(NamedTuple):
    """One arithmetic's result. Errors are against float pooling, in steps of the scale."""

    name: str
    outputs: int
    changed: int
    bias: float
    rms_error: float
    largest_error: float


def to_uint8(x: Array) -> Quantized:
    """Spreads the range of `x`, with 0, over the 256 values."""
    low, high = min(float(x.min()), 0.0), max(float(x.max()), 0.0)
    scale = (high - low) / 255
    zero_point = round(-low / scale)
    return Quantized(jaxpool.quantize(x, scale, zero_point, jnp.uint8), scale, zero_point)


def pool(q: Quantized, kernel: int, emulate: str | None, layout: str) -> Array:
    """Pools NHWC values in `layout`, and gives NHWC back."""
    y = jaxpool.quantized_avg_pool2d(
        q.values.transpose(["NHWC".index(axis) for axis in layout]),
        kernel,
        scale=q.scale,
        zero_point=q.zero_point,
        emulate=emulate,
        layout=layout,
    )
    return y.transpose([layout.index(axis) for axis in "NHWC"])


def compare(activation: Array, q: Quantized, kernel: int) -> list[Outcome]:
    real = jaxpool.avg_pool2d(activation, kernel)
    exact = pool(q, kernel, None, "NHWC")
    outcomes = []
    for name, emulate, layout in ARITHMETICS:
        y = pool(q, kernel, emulate, layout)
        error = np.asarray(jaxpool.dequantize(y, q.scale, q.zero_point) - real) / q.scale
        statistics = error.mean(), np.sqrt(np.mean(error**2)), np.abs(error).max()
        outcomes.append(Outcome(name, y.size, int((y != exact).sum()), *map(float, statistics)))
    return outcomes


def as_table(outcomes: list[Outcome]) -> str:
    lines = [f"  {'arithmetic':<14}{'changed':>16}{'bias':>9}{'RMS':>8}{'largest':>9}"]
    for name, outputs, changed, bias, rms_error, largest_error in outcomes:
        count = f"{changed:,} ({changed / outputs:.1%})"
        lines.append(f"  {name:<14}{count:>16}{bias:>+9.3f}{rms_error:>8.3f}{largest_error:>9.3f}")
    return "\n".join(lines)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m examples.quantized_resnet", description=__doc__
    )
    photo.add_argument(parser)
    parser.add_argument(
        "--kernel",
        type=int,
        nargs="+",
        choices=range(1, resnet.SIDE // 2 + 1),
        default=[2, 6],
        metavar="SIZE",
        help="the sides of the windows to try (default: 2 6)",
    )
    args = parser.parse_args(argv)

    activation = jax.jit(resnet.stem)(resnet.load_weights(), resnet.preprocess(args.image))
    q = to_uint8(activation)
    print(f"The stem's activation {activation.shape} as uint8")
    print(f"  scale {q.scale:.4f}, zero point {q.zero_point}")
    print("'changed' counts outputs that differ from the exact result.")
    print("Errors are against float pooling, in steps of the scale.")
    for kernel in args.kernel:
        outcomes = compare(activation, q, kernel)
        print(f"\n{kernel}×{kernel} average, {outcomes[0].outputs:,} outputs\n{as_table(outcomes)}")


if __name__ == "__main__":
    main()
