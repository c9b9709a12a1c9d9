"""What keeps a new operation from being silently wrong."""

import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import assert_same, require, sample, training_step

import jaxpool
from jaxpool._src import operations as ops
from jaxpool._src.backends import reference
from jaxpool._src.backends.protocol import Rule
from jaxpool._src.geometry.window import Sliding, Window
from jaxpool._src.lowering import dispatch
from jaxpool._src.lowering.dispatch import Request
from jaxpool._src.operations.base import Composite, Linear
from jaxpool._src.primitive import apply

PAIRS = Window([Sliding(6, 3, 2, 2)], (-2,))


@dataclass(frozen=True)
class Scale(Linear):
    """A new operation, made as the architecture page says."""

    name = "scale"

    def result_types(self, x, _):
        return [x]

    def transposed(self):
        return self


scale = functools.partial(apply, Request("scale", None), Scale())


@pytest.fixture
def defined(monkeypatch):
    monkeypatch.setitem(reference.RULES, Scale, Rule(lambda _, x, weights: x * weights))


def test_an_operation_needs_only_its_reference_rule(defined):
    x, weights = sample((3, 4)), sample((3, 4), seed=1)
    gradient = jax.jit(jax.vmap(jax.grad(lambda x, w: scale(x, w).sum())))(x, weights)
    assert_same(gradient, weights)
    [choice] = jaxpool.explain(scale, x, weights)
    assert (choice.operation, choice.implementation) == ("scale", "reference")
    assert set(choice.passed_over) == {backend.name for backend in dispatch.BACKENDS[:-1]}


@dataclass(frozen=True)
class Smooth(Composite, Linear):
    """A new operation that existing ones express: each pair of cells becomes its mean."""

    name = "smooth"

    def result_types(self, x):
        return [x]

    def transposed(self):
        return self

    def expand(self, apply, x):
        return apply(ops.WindowSpread(PAIRS, 2), apply(ops.WindowSum(PAIRS), x))


@pytest.mark.parametrize("implementation", [None, "xla", "reference", "lax"])
def test_a_composite_operation_needs_no_rule_in_pure_jax(implementation):
    x = sample((2, 6, 3), kind="ties")
    step = training_step(functools.partial(apply, Request("smooth", implementation), Smooth()))
    means = np.repeat((x[:, ::2] + x[:, 1::2]) / 2, 2, axis=1)
    assert_same(jax.jit(jax.vmap(step))(x), [means, means])


def test_an_operation_without_a_lowering_is_refused():
    with pytest.raises(NotImplementedError, match="No back end lowers Scale"):
        scale(jnp.ones(2), jnp.ones(2))


def test_a_linear_operation_does_not_drop_the_tangent_of_its_weights(defined):
    with pytest.raises(NotImplementedError, match="first operand only"):
        jax.grad(lambda w: scale(jnp.ones(2), w).sum())(jnp.ones(2))


X, IDS = sample((6, 20)), np.arange(6, dtype=np.int32) % 2
PARENTS = {
    "sum": (ops.WindowSum(PAIRS), [X]),
    "masked_max": (ops.WindowMax(PAIRS, masked=True), [X, X > 0]),
    "norm": (ops.WindowNorm(PAIRS, 3.0), [X]),
    "moments": (ops.WindowMoments(PAIRS, correction=0), [X]),
    "segment_max": (ops.SegmentMax(2, X.dtype, with_winners=False), [X, IDS]),
}


@pytest.mark.parametrize("named", [None, *dispatch.IMPLEMENTATIONS])
@pytest.mark.parametrize("name", PARENTS)
def test_a_subclass_is_not_lowered_as_its_parent(name, named):
    require(named)
    parent, operands = PARENTS[name]
    child = type("Child", (type(parent),), {})(**vars(parent))
    with pytest.raises(NotImplementedError, match="Child"):
        apply(Request("test", named), child, *map(jnp.asarray, operands))


@dataclass(frozen=True)
class ScaledSum(Composite):
    """Its parts need two back ends."""

    name = "scaled_sum"

    def result_types(self, x):
        return ops.WindowSum(PAIRS).result_types(x)

    def expand(self, apply, x):
        return apply(ops.WindowSum(PAIRS), apply(Scale(), x, x))


def test_each_part_is_dispatched_and_explained(defined):
    pool = functools.partial(apply, Request("test", None), ScaledSum())
    np.testing.assert_allclose(pool(jnp.asarray(X)), (X * X).reshape(3, 2, -1).sum(1), rtol=1e-6)
    choices = [(choice.operation, choice.implementation) for choice in jaxpool.explain(pool, X)]
    assert choices == [("scaled_sum", "xla"), ("scale", "reference")]


def test_a_rule_never_gets_a_mask_or_a_mode_that_it_did_not_ask_for(monkeypatch):
    seen, plain = [], reference.RULES[ops.WindowSum]

    def window_sum(operation, x):
        seen.append((operation.masked, operation.window.has_modes, operation.window.adjacent))
        return plain.compute(operation, x)

    monkeypatch.setitem(reference.RULES, ops.WindowSum, replace(plain, compute=window_sum))
    x = sample((5, 2, 7))
    options = {"padding_mode": "reflect", "mask": x > 0, "axis": (0, 2)}
    jaxpool.avg_pool(x, 3, 1, 1, **options, implementation="reference")
    assert set(seen) == {(False, False, True)}
