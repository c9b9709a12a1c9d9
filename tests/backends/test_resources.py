"""What a call costs: memory kept for the backward pass, temporary memory and program size."""

import itertools
import math

import jax
import numpy as np
import pytest
from comparison import Call, lightly_optimized, shape_of

import jaxpool


def kept_bytes(function, x):
    """The size of what `jax.vjp` holds between its two passes, and the number of outputs."""
    y, pull_back = jax.eval_shape(lambda x: jax.vjp(function, x), x)
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(pull_back)), y.size


def both_passes(call, implementation, shape):
    pool, x = call.values_function(implementation), jax.ShapeDtypeStruct(shape, np.float32)

    # As in a model, the cotangent comes from the result, so one pass follows the other.
    def run(x):
        y, pull_back = jax.vjp(pool, x)
        return y, pull_back(y)

    return jax.jit(run).lower(x)


IMAGES = jax.ShapeDtypeStruct((2, 300, 300, 3), np.float32)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "options", "bytes_per_output"),
    [
        ("max_pool", {"kernel_size": (3, 3), "stride": 2, "padding": 1}, 1),
        ("max_pool", {"kernel_size": (15, 17), "stride": 1}, 1),
        ("max_pool", {"kernel_size": (16, 16)}, 2),
        ("max_pool", {"kernel_size": (255, 257)}, 2),
        ("max_pool", {"kernel_size": (256, 256)}, 4),
        ("max_pool_with_indices", {"kernel_size": (2, 2)}, 1),
        ("min_pool", {"kernel_size": (2, 2)}, 1),
        ("adaptive_max_pool", {"output_size": (23, 23)}, 1),
        ("global_max_pool", {}, 4),
        ("avg_pool", {"kernel_size": (3, 3), "padding": 1, "count_include_pad": False}, 0),
        ("sum_pool", {"kernel_size": (3, 3)}, 0),
        ("adaptive_avg_pool", {"output_size": (7, 7)}, 0),
        ("global_avg_pool", {}, 0),
    ],
)
@pytest.mark.parametrize("implementation", ["reference", "xla", "native"], indirect=True)
def test_bytes_kept_for_the_backward_pass(name, options, bytes_per_output, implementation):
    """With "lax", it is JAX that decides what to keep."""
    kept, outputs = kept_bytes(Call(name, 2, options).values_function(implementation), IMAGES)
    assert kept == bytes_per_output * outputs


WINDOWS = {
    "3x3": ((112, 112), {"kernel_size": (3, 3), "stride": 2, "padding": 1}, "channels_last"),
    "5x5": ((40, 40), {"kernel_size": (5, 5), "stride": 1, "padding": 2}, "channels_first"),
    "31x31": ((128, 128), {"kernel_size": (31, 31), "stride": 1, "padding": 15}, "channels_last"),
    "2000": ((16000,), {"kernel_size": (2000,), "stride": 1}, "channels_first"),
    "400_by_160": ((16000,), {"kernel_size": (400,), "stride": 160}, "channels_last"),
    "bins": ((60, 60), {"output_size": (7, 7)}, "channels_last"),
}


@pytest.mark.parametrize("implementation", ["xla", "native"], indirect=True)
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.slow
def test_temporary_memory_is_what_the_manual_promises(window, name, implementation):
    """The kernels need only the winners, and pure JAX up to three times the input."""
    sizes, options, layout = WINDOWS[window]
    name = f"adaptive_{name}" if "output_size" in options else name
    shape = shape_of(sizes, layout, batch=(4,), channels=16)
    call = Call(name, len(sizes), options | {"layout": layout})
    memory = both_passes(call, implementation, shape).compile().memory_analysis()
    winners, _ = kept_bytes(call.values_function(), jax.ShapeDtypeStruct(shape, np.float32))
    promised = winners if implementation == "native" else 3 * 4 * math.prod(shape)
    # XLA rounds buffers up to its alignment, and keeps a table of pointers to a pair of results.
    assert memory.temp_size_in_bytes <= promised + 128


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("stride", [1, 7])
def test_program_size_does_not_follow_the_window(stride, name, implementation):
    """A window 100 times as long may take twice the program, as doubling steps do."""

    def lines(kernel):
        call = Call(name, 1, {"kernel_size": (kernel,), "stride": stride})
        return both_passes(call, implementation, (2, 50000, 4)).as_text().count("\n")

    assert lines(10000) <= 2 * lines(100)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("adaptive_avg_pool", {"output_size": (1001, 2)}, (1, 2, 1001, 4)),
        ("adaptive_max_pool", {"output_size": (1001, 2)}, (1, 2, 1001, 4)),
        ("avg_pool", {"kernel_size": (1, 1), "stride": 2000, "padding": 2000}, (4, 32, 32, 4)),
        ("avg_pool", {"kernel_size": (2**24, 1), "stride": 1, "padding": "SAME"}, (4, 8, 32, 4)),
    ],
)
def test_lopsided_windows_take_memory_by_the_input(name, options, shape):
    memory = both_passes(Call(name, 2, options), "xla", shape).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 3 * 4 * math.prod(shape)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    ("dtype", "implementation"),
    [*itertools.product(["uint8", "int16", "bfloat16"], [None, "xla"]), ("uint8", "reference")],
)
@pytest.mark.slow
def test_narrow_inputs_are_not_widened_as_a_whole(dtype, layout, implementation):
    options = {"layout": layout, "implementation": implementation}
    pools = [
        lambda x: jaxpool.global_avg_pool2d(x, **options),
        lambda x: jaxpool.avg_pool2d(x, 8, **options),
        lambda x: jaxpool.sum_pool2d(x, 8, **options),
        lambda x: jaxpool.sum_pool2d(x, 19, **options),
        lambda x: jaxpool.adaptive_avg_pool2d(x, 7, **options),
    ]
    x = jax.ShapeDtypeStruct((4, 256, 248, 240), dtype)
    for pool in pools:
        memory = lightly_optimized(pool).lower(x).compile().memory_analysis()
        assert memory.temp_size_in_bytes < x.size * x.dtype.itemsize
