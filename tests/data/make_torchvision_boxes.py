"""Records torchvision's `roi_align` and `roi_pool` in `torchvision_boxes.npz`.

torchvision does not load beside the PyTorch that the other tests use, so run this in an environment
of its own, as `python tests/data/make_torchvision_boxes.py`. The file holds the input `x`, the
`rois` in torchvision's `(K, 5)` form, the cotangent `g`, the cases as JSON, and torchvision's
version. Case `i` has the result `y{i}` and the gradient `dx{i}`. Arrays are channels first.
"""

import json
from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("torchvision_boxes.npz")
OUTPUT_SIZE = (3, 7)
CASES = [
    ("roi_align", {}),
    ("roi_align", {"aligned": True}),
    ("roi_align", {"sampling_ratio": 2, "spatial_scale": 0.3}),
    ("roi_align", {"sampling_ratio": 3, "aligned": True}),
    ("roi_pool", {}),
    ("roi_pool", {"spatial_scale": 0.5}),
]


def make_boxes(rng, height, width):
    """Fractional boxes, whole ones, and the odd kinds."""
    low = rng.uniform(-6, (width, height), (16, 2))
    fractional = np.hstack([low, low + rng.uniform(0, (30, 12), (16, 2))])
    # Whole coordinates put samples exactly on the bounds beyond which they count as zero.
    low = rng.integers(-8, (width, height), (32, 2))
    whole = np.hstack([low, low + rng.integers(0, (40, 14), (32, 2))])
    # For these widths, a bin's edge moves if the division by 7 is done with the reciprocal.
    edges = [(1, 0, length, 5) for length in (3, 6, 12, 21, 29, 31, 57, 58)]
    odd = [
        (4, 4, 4, 4),
        (9, 7, 2, 1),
        (2, 7, 9, 6),
        (-30, -30, -20, -20),
        (70, 2, 80, 6),
        (-100, -100, 200, 200),
        (-2.5, -0.5, 6.5, 2.5),
        (0, 0, width, height),
    ]
    return np.vstack([fractional, whole, edges, odd])


def main():
    # Imported here because pytest loads this file, with or without torchvision.
    import torch
    import torchvision

    rng = np.random.default_rng(0)
    # So few distinct values make ties for the maximum, and a small file.
    x = rng.integers(-20, 21, (2, 2, 9, 60)).astype(np.float32)
    boxes = make_boxes(rng, *x.shape[2:])
    rois = np.column_stack([rng.integers(0, 2, len(boxes)), boxes]).astype(np.float32)
    g = rng.integers(-4, 5, (len(rois), 2, *OUTPUT_SIZE)).astype(np.float32)
    arrays = {"x": x, "rois": rois, "g": g}
    for i, (function, options) in enumerate(CASES):
        source = torch.tensor(x, requires_grad=True)
        y = getattr(torchvision.ops, function)(source, torch.tensor(rois), OUTPUT_SIZE, **options)
        y.backward(torch.tensor(g))
        arrays |= {f"y{i}": y.detach().numpy(), f"dx{i}": source.grad.numpy()}
    np.savez_compressed(PATH, cases=json.dumps(CASES), version=torchvision.__version__, **arrays)


if __name__ == "__main__":
    main()
