"""Records torchvision's `MultiScaleRoIAlign` in `torchvision_pyramid.npz`.

Run it like `make_torchvision_boxes.py`. The file holds the levels `x0` to `x3`, the `boxes` of each
of two images, the cotangent `g`, the cases as JSON, and torchvision's version. Case `i` has the
result `y{i}`, and for level `j` the gradient `dx{i}_{j}`. Arrays are channels first.
"""

import json
from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("torchvision_pyramid.npz")
IMAGE, STRIDES, OUTPUT_SIZE = (96, 160), (4, 8, 16, 32), (2, 3)
CASES = [
    {"sampling_ratio": 2, "canonical_scale": 56},
    {"sampling_ratio": -1, "canonical_scale": 20, "canonical_level": 3},
    {"sampling_ratio": 2},
]


def make_boxes(rng):
    """Boxes of every size, among them those at and just below the bounds between levels."""
    lengths = 2 ** rng.uniform(1, 8, (2, 20, 1)) * rng.uniform(0.5, 2, (2, 20, 2))
    low = rng.uniform(-8, IMAGE[::-1], lengths.shape) - lengths / 3
    sides = np.outer([1, 1 - 1e-5], [20, 28, 40, 56, 80, 112, 224, 448])[..., None]
    bounds = sides * np.array([0, 0, 2, 0.5])
    return np.concatenate([np.concatenate([low, low + lengths], -1), bounds], 1).astype(np.float32)


def main():
    # Imported here because pytest loads this file, with or without torchvision.
    import torch
    import torchvision

    rng = np.random.default_rng(0)
    shapes = [(2, 2, IMAGE[0] // stride, IMAGE[1] // stride) for stride in STRIDES]
    levels = {f"x{j}": rng.integers(-20, 21, s).astype(np.float32) for j, s in enumerate(shapes)}
    boxes = make_boxes(rng)
    g = rng.integers(-4, 5, (*boxes.shape[:2], 2, *OUTPUT_SIZE)).astype(np.float32)
    arrays = levels | {"boxes": boxes, "g": g}
    for i, options in enumerate(CASES):
        sources = {name: torch.tensor(x, requires_grad=True) for name, x in levels.items()}
        pool = torchvision.ops.MultiScaleRoIAlign(list(levels), OUTPUT_SIZE, **options)
        y = pool(sources, list(torch.tensor(boxes)), [IMAGE] * 2).reshape(g.shape)
        y.backward(torch.tensor(g))
        arrays[f"y{i}"] = y.detach().numpy()
        arrays |= {f"dx{i}_{j}": x.grad.numpy() for j, x in enumerate(sources.values())}
    np.savez_compressed(PATH, cases=json.dumps(CASES), version=torchvision.__version__, **arrays)


if __name__ == "__main__":
    main()
