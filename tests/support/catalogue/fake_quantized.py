"""Fake quantization.

Its gradients are not the slopes of its values, so it has no `calls`, whose tests compare the two.
"""

from dataclasses import dataclass, replace

import numpy as np
import oracle
import quantized_oracle
from comparison import Call, is_inexact

# With this scale no value of the tests is clamped, so the gradient is that of the float pool.
QUANTIZATION = {"dtype": "int8", "scale": 0.25, "zero_point": 3}


@dataclass(frozen=True)
class FakeQuantized(Call):
    @property
    def linear(self):
        return False

    def takes(self, dtype):
        return is_inexact(dtype)

    def expected(self, x):
        window = {name: v for name, v in self.options.items() if name not in QUANTIZATION}
        dtype, scale, zero_point = QUANTIZATION.values()
        integers = (np.rint(oracle.widen(x) / scale) + zero_point).astype(dtype)
        steps = oracle.widen(quantized_oracle.pool(integers, zero_point, **window)) - zero_point
        floats = Call(self.name.removeprefix("fake_quantized_"), self.rank, window).expected(x)
        return replace(floats, value_rows=floats.planes.rows(steps * scale))


def variants(shape):
    window = {"kernel_size": (3, 3), "stride": 2, "padding": 1}
    return {"fake_quantized": FakeQuantized("fake_quantized_avg_pool", 2, window | QUANTIZATION)}
