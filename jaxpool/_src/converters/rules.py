"""The form that each operation takes in ONNX."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpool._src import operations as ops
from jaxpool._src.backends.protocol import ANYWHERE, Feature, Rule
from jaxpool._src.converters import boxes, indexed, stacks, windows
from jaxpool._src.geometry.padding import pad, padded_window
from jaxpool._src.lowering import rewrite
from jaxpool._src.operations.base import Composite, types_of

# ONNX Runtime has no kernel for the later versions of RoiAlign.
LAST_WITH_ROI_ALIGN = 21

_MASKED = (Feature.MASK,)


@dataclass(frozen=True)
class Forms:
    """Applies operations in the forms that convert.

    Attributes:
        opset: The version of ONNX's operators.
        exact: Whether NaN and infinities must stay as they are, which ONNX's own pooling nodes do
            not promise.
    """

    opset: int
    exact: bool

    def rules(self) -> dict[type, Rule]:
        family = stacks if self.exact else windows
        roi_align = not self.exact and self.opset <= LAST_WITH_ROI_ALIGN
        return {
            ops.WindowSum: Rule(partial(windows.window_sum, opset=self.opset)),
            ops.WindowSpread: Rule(indexed.window_spread, (Feature.MODE,)),
            ops.WindowMax: Rule(family.window_max),
            ops.WindowArgmax: Rule(family.window_argmax, _MASKED),
            ops.WindowNorm: Rule(stacks.window_norm),
            ops.WindowMedian: Rule(stacks.median, _MASKED),
            ops.WindowMoments: Rule(stacks.moments, _MASKED),
            ops.Blur: Rule(stacks.blur),
            ops.Gather: Rule(indexed.gather),
            ops.Place: Rule(indexed.place),
            ops.BoxSum: Rule(boxes.roi_align if roi_align else boxes.box_sum),
            ops.BoxMax: Rule(boxes.box_max),
            ops.SegmentSum: Rule(indexed.segment_sum),
            ops.SegmentSpread: Rule(indexed.segment_spread),
            ops.SegmentMax: Rule(partial(indexed.segment_max, exact=self.exact)),
        }

    def __call__(self, operation: Any, /, *operands: Array) -> Any:
        rule = self.rules().get(type(operation))
        if rule is None and not isinstance(operation, Composite):
            raise NotImplementedError(f"{type(operation).__name__} has no form in ONNX")
        results = operation.result_types(*types_of(operands))
        if 0 in results[0].shape:
            zeros = tuple(jnp.zeros(y.shape, y.dtype) for y in results)
            return zeros if len(zeros) > 1 else zeros[0]
        forward = isinstance(operation, ops.Windowed) and not operation.backward
        if forward and operation.window.has_modes:
            window, (x, *others) = operation.window, operands
            if isinstance(operation, ops.Maskable) and operation.masked:
                others[-1] = pad(others[-1], window, 1)
            return self(replace(operation, window=padded_window(window)), pad(x, window), *others)
        return rewrite.compute(self, ANYWHERE, rule, operation, *operands)
