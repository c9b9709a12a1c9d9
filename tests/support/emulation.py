"""Compares an `emulate` mode with a runtime's output."""

import functools

import jax
import numpy as np


def check_emulation(function, x, expected, emulate, count=True, **options):
    """Checks, in one program, with traced parameters and with constant ones, which XLA folds.

    Returns:
        If `count`, the number of outputs that the default arithmetic gets differently.
    """
    pool = functools.partial(function, **options)
    parameters = {k: v for k, v in options.items() if k.endswith(("scale", "zero_point"))}

    @jax.jit
    def run(x, parameters):
        emulated = pool(x, **parameters, emulate=emulate), pool(x, emulate=emulate)
        return emulated, pool(x) if count else None

    emulated, default = run(x, parameters)
    for actual in emulated:
        np.testing.assert_array_equal(actual, expected, strict=True, err_msg=str(options))
    return np.count_nonzero(np.asarray(default) != expected) if count else None
