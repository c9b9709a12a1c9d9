"""Makes the CPU divide float32 as badly as an NVIDIA GPU may."""

import contextlib
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.interpreters import mlir

from jaxpool._src.numerics import division


def _moved(quotient, a, b):
    """Moves each normal quotient by -2 to 2 units in the last place, by a hash of the operands."""
    a_bits, b_bits, bits = (lax.bitcast_convert_type(x, np.uint32) for x in (a, b, quotient))
    mixed = (a_bits ^ (a_bits >> 15) ^ (b_bits >> 7) ^ b_bits) * np.uint32(2654435761)
    moved = lax.bitcast_convert_type(bits + lax.rem(mixed >> 16, np.uint32(5)) - 2, np.float32)
    return jnp.where((abs(quotient) > 2.0**-125) & (abs(quotient) < 2.0**127), moved, quotient)


@contextlib.contextmanager
def disturbed_division():
    """Every float32 division that is compiled inside is inexact, even one such as 6 / 3.

    It clears JAX's caches on the way in and out, so enter it once for many checks. The C++ kernels
    are not affected.
    """
    usual = mlir._lowerings[lax.div_p]

    def lowering(context, a, b, **parameters):
        [quotient] = usual.rule(context, a, b, **parameters)
        if context.avals_out[0].dtype != np.float32:
            return [quotient]
        with_quotient = context.replace(avals_in=[*context.avals_out, *context.avals_in])
        return mlir.lower_fun(_moved, multiple_results=False)(with_quotient, quotient, a, b)

    jax.clear_caches()
    try:
        with mock.patch.object(division, "ROUNDING_PLATFORMS", frozenset()):
            mlir.register_lowering(lax.div_p, lowering)
            yield
    finally:
        mlir._lowerings[lax.div_p] = usual
        jax.clear_caches()
