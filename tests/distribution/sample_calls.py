"""Calls each family of kernels, and pickles the results with what it knows of the library.

It needs only jaxpool, so it runs wherever a wheel is installed, and it compiles one program, since
that is slow under emulation. Usage: python sample_calls.py IMPLEMENTATION FILE
"""

import functools
import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from jaxpool._src.backends.native import library


def calls(implementation, x, mask, ids, boxes):
    def pool(name, *arguments, **options):
        return getattr(jaxpool, name)(*arguments, **options, implementation=implementation)

    def with_gradient(function):
        y, backward = jax.vjp(function, x)
        return y, backward(jnp.round(y))

    values, indices = pool("max_pool2d_with_indices", x, 2)
    half, brain, octets = x.astype(jnp.float16), x.astype(jnp.bfloat16), x.astype(jnp.int8)
    return {
        "maximum": with_gradient(lambda x: pool("max_pool2d", x, 3, 2, 1)),
        "average": with_gradient(lambda x: pool("avg_pool2d", x, 3, 1, 1)),
        "channels first": with_gradient(lambda x: pool("max_pool2d", x, 3, 1, 1, layout="NCHW")),
        "long window": pool("sum_pool2d", x, 17, 1, 8),
        "adaptive": pool("adaptive_avg_pool2d", x, (7, 5)),
        "global": pool("global_max_pool2d", x, layout="NCHW"),
        "unpooled": (indices, pool("max_unpool2d", values, indices, output_size=x.shape[1:3])),
        "masked": pool("avg_pool2d", x, 3, 2, mask=mask),
        "reflected": pool("sum_pool2d", x, 3, 1, 1, padding_mode="reflect"),
        "float16": pool("sum_pool2d", half, 3, 2),
        "bfloat16": pool("min_pool2d", brain, 3, 2),
        "int8": (
            pool("max_pool2d", octets, 3, 2),
            pool("quantized_avg_pool2d", octets, 3, 2, zero_point=0),
        ),
        "median": pool("median_pool2d", x, 3, 2),
        "blur": pool("blur_pool2d", x),
        "moments": tuple(pool("moments_pool2d", x, 3, 2)),
        "boxes": with_gradient(lambda x: pool("roi_align", x[0], boxes, 2, sampling_ratio=2)),
        "maxima of boxes": pool("roi_max_pool", x[0], boxes, 3),
        "segments": pool("segment_max_pool2d", x, ids, 5),
    }


def results(implementation):
    random = np.random.default_rng(0)
    # This is large enough for two threads.
    x = random.integers(-9, 10, (4, 48, 40, 20)).astype(np.float32)
    mask, ids = random.random((4, 48, 40, 1)) < 0.8, random.integers(0, 5, (4, 48, 40))
    boxes = np.array([[0, 0, 16, 32], [3, 5, 35, 13]], np.float32)
    # Under emulation, XLA's optimisations would take longer than all the rest.
    options = {"xla_backend_optimization_level": 0}
    program = jax.jit(calls, static_argnums=0, compiler_options=options)
    return jax.device_get(program(implementation, x, mask, ids, boxes))


def refusal():
    """The kernels refuse a call by a C++ exception, which needs the runtime in the library."""
    x, none = np.zeros(1, np.float32), np.zeros(0, np.int64)
    call = functools.partial(jax.ffi.ffi_call("jaxpool", x), axes=none, shapes=none)
    try:
        return jax.block_until_ready(call(x, operation="unknown"))
    except jax.errors.JaxRuntimeError as error:
        return str(error)


if __name__ == "__main__":
    implementation, file = sys.argv[1:]
    report = {"results": results(implementation), "library": library.PATH}
    if implementation == "native":
        report |= {"instruction set": library.load().instruction_set, "refusal": refusal()}
    Path(file).write_bytes(pickle.dumps(report))
