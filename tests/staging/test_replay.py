"""A repeated call outside `jit` skips its checks only where they could not turn out otherwise."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import CALLS, X, each_name
from comparison import assert_same

import jaxpool
from jaxpool._src import arguments, replay
from jaxpool._src.arguments import implementation as request_module
from jaxpool.compat import flax, torch

pytestmark = pytest.mark.lightly_optimized


@pytest.fixture
def checks(monkeypatch):
    """One entry for each call that has checked its arguments."""
    made = []

    def as_request(implementation):
        made.append(request_module.as_request(implementation))
        return made[-1]

    monkeypatch.setattr(arguments, "as_request", as_request)
    return made


@each_name(
    ["max_indices", "global_avg", "unpool", "blur", "segment_softmax", "roi_align"], ["max_indices"]
)
def test_a_repeated_call_skips_its_checks_and_reads_its_own_arrays(name, checks):
    call = CALLS[name]
    pool, arrays = call.function(), jax.tree.map(jnp.asarray, call.arrays)
    pool(jnp.asarray(X), **arrays)
    flipped, before = jax.tree.map(lambda a: jnp.asarray(a[::-1]), (X, call.arrays)), len(checks)
    again = pool(flipped[0], **flipped[1])
    assert len(checks) == before
    jax.tree.map(assert_same, again, pool(np.asarray(flipped[0]), **flipped[1]))


@pytest.mark.parametrize(
    "pool", [lambda x: flax.max_pool(x, (2, 2)), lambda x: torch.avg_pool2d(x, 2)]
)
def test_the_drop_ins_share_the_cache(pool, checks):
    pool(jnp.asarray(X))
    before, y = len(checks), pool(jnp.asarray(-X))
    assert len(checks) == before
    assert_same(y, pool(-X))


def test_values_and_types_are_still_checked():
    x = jnp.ones((4, 1))
    for _ in range(2):
        jaxpool.avg_pool1d(x, 1, weights=x + 1)
        jaxpool.avg_pool1d(x, 1)
    with pytest.raises(TypeError, match="complex64"):
        for y in (x, x * 1j):
            jaxpool.max_pool1d(y, 1)
    with pytest.raises(ValueError, match="negative"):
        jaxpool.avg_pool1d(x, 1, weights=-x)
    for kernel in (1.0, True):
        with pytest.raises(TypeError, match="takes integers"):
            jaxpool.avg_pool1d(x, kernel)


def test_arrays_that_were_converted_static_or_passed_twice_are_read_anew():
    x, one, two = jnp.array([[1], [0], [2], [0]]), jnp.array(1), jnp.array(2)
    assert [len(jaxpool.sum_pool1d(x, kernel)) for kernel in (one, two)] == [4, 2]
    assert [jaxpool.sum_pool1d(x, 4, mask=mask).item() for mask in (x + 1, x - 1)] == [3, 2]
    true = x > 0
    assert [jaxpool.sum_pool1d(true, 4, mask=mask).item() for mask in (true, ~true)] == [2, 0]


def test_the_default_implementation_is_part_of_the_key():
    x = jnp.ones((4, 1))
    jaxpool.max_pool1d(x, 2)
    with jaxpool.default_implementation("lax"):
        assert "jaxpool" not in str(jax.make_jaxpr(lambda: jaxpool.max_pool1d(x, 2))())


def test_a_result_that_is_changed_after_the_jitted_call_is_not_replayed():
    @replay.remembered
    def twice(x):
        return 2 * jaxpool.sum_pool1d(x, 2)

    assert [twice(jnp.ones((2, 1))).item() for _ in range(2)] == [4, 4]


def test_the_sign_of_a_zero_is_part_of_the_key():
    x = -jnp.ones((2, 1))
    results = [jaxpool.avg_pool1d(x, 2, output_min=bound).item() for bound in (0.0, -0.0)]
    assert np.signbit(results).tolist() == [False, True]


def test_no_array_is_kept_alive():
    x = jnp.ones((7, 1))
    references = weakref.ref(x), weakref.ref(jaxpool.min_pool1d(x, 7))
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]
