"""Rows for padding modes, weights, blur, median, moments and GeM.

Where a row has a *yardstick*, that is timed too: the plain pool that it should cost little more
than.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks import peers
from benchmarks.cases import Case, Contender, Inputs, make_inputs, noise
from benchmarks.programs import common_options, compile_contender
from benchmarks.rows import FEATURES, INCEPTION, STEM, Row

GEM_EPS = 1e-6


@dataclass(frozen=True)
class Recipe:
    """Makes the contenders of a row.

    Attributes:
        mode: The padding mode.
        yardstick: The name of a jaxpool function to time on the same windows, without a mode.
        extra: `"weights"` for each cell, or a traced exponent `"p"` for each channel.
        peers: Those that serve the row.
    """

    peers: tuple[str, ...]
    mode: str | None = None
    yardstick: str | None = None
    extra: str | None = None

    def __call__(self, case: Case, name: str) -> list[Contender]:
        if name in peers.PACKAGES and name not in self.peers:
            return []
        inputs = replace(make_inputs(case), extra=self._extra_array(case))
        if name == "pytorch":
            from benchmarks.peers import pytorch

            call = functools.partial(_pytorch_call, case.row, self.mode)
            return pytorch.contenders(case, inputs, [call])
        if name == "scipy":
            return [] if case.training else [_scipy_median(case, inputs)]
        if name == "formula":
            return [compile_contender(name, functools.partial(_formula, case), inputs)]
        contenders = [compile_contender(name, self._call(case, name), inputs)]
        if self.yardstick:
            plain = replace(case, row=replace(case.row, op=self.yardstick))
            call = Recipe(())._call(plain, name)
            label = f"{name} plain"
            contenders.append(compile_contender(label, call, inputs, checked=False))
        return contenders

    def _extra_array(self, case: Case) -> np.ndarray | None:
        batch, channels, *sizes = case.row.shape
        if self.extra == "weights":
            return 1 + noise(case.arrange(batch, 1, sizes), "float32", offset=7)
        shape = case.arrange(1, channels, [1] * len(sizes))
        return 3 + noise(shape, "float32") if self.extra == "p" else None

    def _call(self, case: Case, implementation: str) -> Callable[[Any, Any], Any]:
        row, options = case.row, common_options(case, implementation)
        options |= {"padding_mode": self.mode} if row.window else {"keepdims": True}

        def call(x: Any, extra: Any) -> Any:
            arrays = {self.extra: extra} if self.extra else {}
            y = getattr(jaxpool, row.op)(x, *row.window or (), **options, **arrays)
            # The first result is the one that a training step differentiates.
            return (y.variance, y.mean) if isinstance(y, jaxpool.Moments) else y

        return call


def _pytorch_call(row: Row, mode: str, x: Any) -> Any:
    import torch
    from torch.nn import functional

    kernel, stride, padding = row.window
    x = functional.pad(x, [padding] * 2 * row.rank, mode)
    if row.op == "blur_pool":
        return functional.conv2d(x, _binomial(kernel, x.shape[1]), None, stride, groups=x.shape[1])
    if row.op == "median_pool":
        windows = x.unfold(2, kernel, stride).unfold(3, kernel, stride)
        return torch.median(windows.flatten(-2), -1).values
    return getattr(functional, f"{row.op}{row.rank}d")(x, kernel, stride)


@functools.cache
def _binomial(kernel: int, channels: int) -> Any:
    import torch

    along = np.poly([-1] * (kernel - 1)).astype(np.float32) / 2 ** (kernel - 1)
    return torch.from_numpy(np.outer(along, along)).repeat(channels, 1, 1, 1)


def _scipy_median(case: Case, inputs: Inputs) -> Contender:
    from scipy import ndimage

    size = case.arrange(1, 1, [case.row.window[0]] * case.row.rank)
    return Contender(
        "scipy", lambda: ndimage.median_filter(inputs.x, size, mode="mirror"), lambda y: [y]
    )


def _formula(case: Case, x: Any, extra: Any) -> Any:
    """What users write by hand, with its overflow and its cancellation."""
    row = case.row
    axes = tuple(range(2 - case.last, 2 - case.last + row.rank))
    mean = functools.partial(jnp.mean, axis=axes, keepdims=True)
    match row.op:
        case "global_avg_pool":
            return (x * extra).sum(axes, keepdims=True) / extra.sum(axes, keepdims=True)
        case "global_gem_pool":
            p = 3.0 if extra is None else extra
            return mean(jnp.maximum(x, GEM_EPS) ** p) ** (1 / p)
        case "global_moments_pool":
            return jnp.var(x, axes, keepdims=True), mean(x)
    options = common_options(case, "default") | {"count_include_pad": False}
    first, second = (jaxpool.avg_pool(y, *row.window, **options) for y in (x, x * x))
    return second - first * first, first


def _padded(row: Row, mode: str) -> Row:
    recipe = Recipe(("pytorch",), mode, yardstick=row.op)
    return replace(row, name=f"{mode}-{row.name}", contenders=recipe)


def _sliding(
    name: str, op: str, shape: tuple[int, ...], kernel: int, stride: int, how: Recipe
) -> Row:
    return Row(name, op, shape, (kernel, stride, kernel // 2), contenders=how)


_REFLECTED = Recipe(("pytorch",), "reflect")
_MOMENTS = Recipe(("formula",), yardstick="avg_pool")
_PHOTO, _HEAD = (1, 3, 256, 256), (32, 512, 14, 14)

GROUPS: dict[str, list[Row]] = {
    "windows": [
        _padded(STEM, "reflect"),
        _padded(INCEPTION, "circular"),
        *(
            _padded(Row(f"{kind}-{k}", f"{kind}_pool", FEATURES, (k, 1, k // 2)), "reflect")
            for kind in ("max", "avg")
            for k in (3, 5)
        ),
        _padded(Row("trend", "avg_pool", (32, 64, 720), (25, 1, 12)), "replicate"),
        _sliding("blur", "blur_pool", FEATURES, 3, 2, _REFLECTED),
        _sliding("median-3", "median_pool", _PHOTO, 3, 1, _REFLECTED),
        _sliding("median-5", "median_pool", _PHOTO, 5, 1, _REFLECTED),
        _sliding("median-15", "median_pool", (1, 3, 96, 96), 15, 1, Recipe(("scipy",), "reflect")),
        _sliding("moments-3", "moments_pool", FEATURES, 3, 1, _MOMENTS),
        _sliding("moments-5", "moments_pool", FEATURES, 5, 1, _MOMENTS),
        _sliding("moments-31", "moments_pool", (4, 16, 128, 128), 31, 1, _MOMENTS),
        *(
            Row(name, f"global_{op}_pool", shape, output=1, contenders=Recipe(("formula",), **how))
            for name, op, shape, how in [
                ("x-vector", "moments", (16, 512, 300), {"yardstick": "global_avg_pool"}),
                ("gem", "gem", _HEAD, {}),
                ("gem-learned", "gem", _HEAD, {"extra": "p"}),
                ("attention", "avg", _HEAD, {"extra": "weights"}),
            ]
        ),
    ]
}
