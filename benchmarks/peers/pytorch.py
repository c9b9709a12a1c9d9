"""PyTorch in eager mode, in its channels-last memory format or its default one."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.cases import LP_POWER, SCALE, ZERO_POINT, Case, Contender, Inputs
from benchmarks.peers import THREADS
from benchmarks.rows import Row

Call = Callable[[torch.Tensor], Any]


def contenders(case: Case, inputs: Inputs, calls: list[Call] | None = None) -> list[Contender]:
    torch.set_num_threads(THREADS)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    x = _to_tensor(case, inputs.x, device).requires_grad_(case.training)
    cotangent = _to_tensor(case, inputs.cotangent, device) if case.training else None
    extra = None
    if case.row.op == "fractional_max_pool":
        # In 2-D, PyTorch orders the samples of a plane as (W, H).
        extra = torch.from_numpy(inputs.extra).flip(-1)
    elif inputs.extra is not None:
        extra = _to_tensor(case, inputs.extra, device)

    def contender(call: Call) -> Contender:
        def run() -> list[torch.Tensor]:
            result = call(x)
            results = list(result) if isinstance(result, tuple) else [result]
            if case.training:
                results += torch.autograd.grad(results[0], x, cotangent)
            if device == "cuda":
                torch.cuda.synchronize()
            return results

        # The first threaded square root or exponential of a process can be off by 2e-4, through a
        # race in MKL while it picks a kernel, so the first result is thrown away.
        run()
        return Contender("pytorch", run, lambda results: [_to_array(case, t) for t in results])

    return [contender(call) for call in calls or _calls(case.row, extra)]


def _calls(row: Row, extra: torch.Tensor | None) -> list[Call]:
    """Returns the ways in which a PyTorch user would write the operation."""

    def named(name: str) -> Callable[..., Any]:
        return getattr(functional, f"{name}{row.rank}d")

    max_pool, avg_pool = named("max_pool"), named("avg_pool")
    window = row.window
    if row.masked:
        return [_masked(row, named(row.op), extra)]
    match row.op:
        case "max_pool":
            return [lambda x: max_pool(x, *window)]
        case "max_pool_with_indices":
            return [lambda x: max_pool(x, *window, return_indices=True)]
        case "min_pool":
            return [lambda x: -max_pool(-x, *window)]
        case "avg_pool" | "quantized_avg_pool":
            return [lambda x: avg_pool(x, *window)]
        case "sum_pool":
            return [lambda x: avg_pool(x, *window, divisor_override=1)]
        case "lp_pool":
            return [lambda x: named("lp_pool")(x, LP_POWER, *window[:2])]
        case "adaptive_avg_pool" | "global_avg_pool":
            return [lambda x: named("adaptive_avg_pool")(x, row.outs)]
        case "adaptive_max_pool":
            return [lambda x: named("adaptive_max_pool")(x, row.outs)]
        case "adaptive_max_pool_with_indices":
            return [lambda x: named("adaptive_max_pool")(x, row.outs, return_indices=True)]
        case "global_max_pool":
            axes = tuple(range(2, 2 + row.rank))
            return [lambda x: named("adaptive_max_pool")(x, 1), lambda x: x.amax(axes, True)]
        case "fractional_max_pool":
            return [lambda x: named(row.op)(x, window[0], row.outs, _random_samples=extra)]
        case "max_unpool":
            return [lambda x: named(row.op)(x, extra, row.outs[0] // row.sizes[0])]
    raise ValueError(f"No PyTorch call is known for {row.op}.")


def _masked(row: Row, pool: Callable[..., Any], mask: torch.Tensor) -> Call:
    def masked_max(x: torch.Tensor) -> torch.Tensor:
        y = pool(torch.where(mask, x, -torch.inf), *row.window)
        return torch.where(y == -torch.inf, 0, y)

    def masked_avg(x: torch.Tensor) -> torch.Tensor:
        sums = pool(torch.where(mask, x, 0), *row.window, divisor_override=1)
        counts = pool(mask.to(x.dtype), *row.window, divisor_override=1)
        return sums / counts.clamp(min=1)

    return masked_max if row.selects else masked_avg


def _to_tensor(case: Case, array: np.ndarray, device: str) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(array)
    if case.last:
        tensor = tensor.movedim(-1, 1)
    if tensor.dtype == torch.int32:
        tensor = tensor.long()
    if tensor.dtype == torch.uint8:
        # Quantized tensors are deprecated, but they are what PyTorch's 8-bit kernels take.
        with warnings.catch_warnings(action="ignore"):
            return torch._make_per_tensor_quantized_tensor(tensor, SCALE, ZERO_POINT)
    return tensor.to(device)


def _to_array(case: Case, tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.int_repr() if tensor.is_quantized else tensor.detach().cpu()
    if tensor.is_floating_point():
        tensor = tensor.float()
    return (tensor.movedim(1, -1) if case.last else tensor).numpy()
