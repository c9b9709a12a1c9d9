"""Records PyTorch's quantized averages, which it has deprecated, in `torch_quantized.npz`.

Run it on x86 as `python tests/data/make_torch_quantized.py`. The file holds the inputs `uint8` and
`int8`, each output under its position in `cases`, the cases as JSON, and PyTorch's version. Arrays
are channels first, whichever memory format PyTorch pooled them in.
"""

import itertools
import json
from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("torch_quantized.npz")
ZERO_POINTS = {"uint8": 131, "int8": -7}
WINDOWS = [
    {"kernel_size": [2, 7], "stride": 1},
    {"kernel_size": [4, 7], "stride": 2, "padding": 2, "count_include_pad": False},
    {"kernel_size": [3, 3], "stride": 2, "divisor_override": 14, "ceil_mode": True},
    {"kernel_size": [1, 2, 7], "stride": 1},
    {"output_size": [6, 7]},
    {"output_size": [7, 3]},
]


def main():
    # Imported here because pytest loads this file, with or without PyTorch.
    import torch

    torch.backends.quantized.engine = "x86"
    rng = np.random.default_rng(0)
    arrays = {
        dtype: rng.integers(0, 256, (1, 16, 13, 20), np.uint8).view(dtype) for dtype in ZERO_POINTS
    }
    cases = []
    layouts = ("channels_first", "channels_last")
    for dtype, layout, window in itertools.product(ZERO_POINTS, layouts, WINDOWS):
        rank = len(window.get("kernel_size") or window["output_size"])
        x = torch.from_numpy(arrays[dtype] if rank == 2 else arrays[dtype][:, :, None])
        x = torch._make_per_tensor_quantized_tensor(x, 0.037, ZERO_POINTS[dtype])
        if layout == "channels_last":
            memory = torch.channels_last if rank == 2 else torch.channels_last_3d
            x = x.contiguous(memory_format=memory)
        name = f"{'adaptive_' * ('output_size' in window)}avg_pool{rank}d"
        y = getattr(torch.nn.functional, name)(x, **window)
        arrays[str(len(cases))] = y.int_repr().contiguous().numpy()
        options = window | {"zero_point": ZERO_POINTS[dtype], "layout": layout}
        cases.append({"function": name, "dtype": dtype, "options": options})
    np.savez_compressed(PATH, cases=json.dumps(cases), version=str(torch.__version__), **arrays)


if __name__ == "__main__":
    main()
