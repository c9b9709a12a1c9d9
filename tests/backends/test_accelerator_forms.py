"""The lowerings that only accelerators get, run on this machine's device."""

import jax
import numpy as np
import pytest
from comparison import Call, check, sample

from jaxpool._src import primitive
from jaxpool._src.backends.protocol import Target

pytestmark = pytest.mark.lightly_optimized


@pytest.fixture(autouse=True, scope="module")
def _lower_for_a_gpu():
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(primitive, "target_of", lambda site: Target(("cuda",)))
        yield


STEM = {"kernel_size": (3, 3), "stride": 2, "padding": 1}
# Some of these windows hold only padding, and the last ones hang over it.
SPARSE = {"kernel_size": (2, 3), "stride": 3, "padding": (2, 1), "ceil_mode": True}
MASK = np.random.default_rng(0).random((4, 9, 8, 1)) < 0.6


@pytest.mark.parametrize(
    ("name", "options", "dtype"),
    [
        ("max_pool_with_indices", STEM, "float32"),
        ("max_pool_with_indices", SPARSE | {"dilation": (1, 2)}, "bfloat16"),
        ("min_pool", STEM, "float16"),
        ("min_pool", SPARSE | {"mask": MASK}, "float32"),
        ("max_pool_with_indices", STEM | {"padding_mode": ("reflect", "circular")}, "float32"),
        ("min_pool", STEM | {"padding": ((0, 2), (2, 0)), "padding_mode": "symmetric"}, "int8"),
        ("max_pool", STEM | {"padding_mode": "replicate", "mask": MASK}, "bfloat16"),
        ("avg_pool", SPARSE | {"padding_mode": ("zeros", "reflect")}, "float32"),
    ],
)
def test_values_winners_and_gradients(name, options, dtype):
    call = Call(name, 2, options)
    check(call, sample((4, 9, 8, 5), dtype, "special" if call.selects else "normal"), "xla")
