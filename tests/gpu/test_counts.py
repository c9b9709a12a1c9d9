"""The counts of programs whose cost is known."""

import jax.numpy as jnp
from jax import lax

from tests.gpu.counts import array, count

X = array((1024, 1024))


def test_one_pass_and_two():
    one = count("T4", jnp.sin, X)
    assert (one.launches, one.traffic, one.temporaries, one.loops) == (1, 1, 0, 0)
    two = count("H100", lambda x: jnp.flip(lax.optimization_barrier(jnp.sin(x))) * 2, X)
    assert (two.launches, two.traffic, two.temporaries) == (2, 2, 0.5)


def test_a_loop_of_known_length_counts_every_turn():
    counts = count("T4", lambda x: lax.fori_loop(0, 50, lambda _, x: jnp.sin(x), x), X)
    assert counts.loops == 0
    assert 50 <= counts.traffic <= 52 < counts.launches


def test_a_loop_that_depends_on_data_counts_one_turn():
    def repeated(x, turns):
        return lax.fori_loop(0, turns, lambda _, x: jnp.sin(x), x)

    counts = count("T4", repeated, X, array((), "int32"))
    assert counts.loops == 1
    assert counts.traffic < 3
