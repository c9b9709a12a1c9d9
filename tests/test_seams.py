"""What keeps a new operation from being silently wrong, and the layers apart."""

import ast
import functools
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import assert_same, sample, training_step

import jaxpool
from jaxpool._src import dispatch
from jaxpool._src.backends import reference
from jaxpool._src.backends.protocol import Lowering
from jaxpool._src.dispatch import Request
from jaxpool._src.geometry.padding import plane_indices
from jaxpool._src.geometry.tables import bin_edges
from jaxpool._src.geometry.window import Bins, Sliding, Window
from jaxpool._src.operations.base import Composite, Linear
from jaxpool._src.operations.windows import Put, WindowSpread, WindowSum
from jaxpool._src.primitive import apply


@pytest.mark.parametrize("kernel", [3, 11])
def test_put_serves_winners_that_are_not_those_of_a_maximum(kernel, implementation):
    window = Window([Sliding(kernel + 5, 6, kernel)] * 2, channels_last=True)
    winner = np.random.default_rng(0).integers(window.cells, size=(6, 6, 2), dtype=np.uint8)
    g = sample(winner.shape, kind="ties")
    expected = np.zeros(((kernel + 5) ** 2, 2))
    np.add.at(expected, (np.asarray(plane_indices(winner, window)), np.arange(2)), g)
    actual = apply(Request("test", implementation), Put(window), g, winner)
    assert_same(actual.reshape(-1, 2), expected)


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("kernel", [2, 64])
def test_a_minimum_keeps_nan_in_a_large_array(kernel, implementation):
    x = np.ones((4, 64, 64, 8), np.float32)
    x[1, 5, 7, 3] = np.nan
    y = jaxpool.min_pool2d(x, kernel, implementation=implementation)
    assert np.argwhere(np.isnan(y)).tolist() == [[1, 5 // kernel, 7 // kernel, 3]]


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
    lower = reference.lower

    def with_scale(operation, *others):
        return Lowering(jnp.multiply) if operation == Scale() else lower(operation, *others)

    monkeypatch.setattr(reference, "lower", with_scale)


def test_an_operation_needs_only_its_reference_case(defined):
    x, weights = sample((3, 4)), sample((3, 4), seed=1)
    gradient = jax.jit(jax.vmap(jax.grad(lambda x, w: scale(x, w).sum())))(x, weights)
    assert_same(gradient, weights)
    [choice] = jaxpool.explain(scale, x, weights)
    assert (choice.operation, choice.implementation) == ("scale", "reference")
    assert set(choice.passed_over) == {backend.NAME for backend in dispatch.BACKENDS[:-1]}


@dataclass(frozen=True)
class Smooth(Composite, Linear):
    """A new operation that existing ones express: each pair of cells becomes its mean."""

    name = "smooth"

    def result_types(self, x):
        return [x]

    def transposed(self):
        return self

    def expand(self, apply, x):
        pairs = Window([Sliding(6, 3, 2, 2)], channels_last=True)
        return apply(WindowSpread(pairs, 2), apply(WindowSum(pairs), x))


@pytest.mark.parametrize("implementation", [None, "xla", "reference", "lax"])
def test_a_composite_operation_needs_no_case_in_pure_jax(implementation):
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


@pytest.mark.parametrize(
    ("size", "out"), [(2**31 - 1, 7), (2**31 - 2, 65537), (10**7, 3 * 10**6 + 1), (999, 3 * 10**6)]
)
def test_bins_whose_products_overflow_int32(size, out):
    scaled = np.arange(out + 1) * size
    first, stop = jax.jit(lambda: bin_edges(Bins(size, out)))()
    assert_same(first, scaled[:-1] // out)
    assert_same(stop, -(-scaled[1:] // out))


LAYERS = [
    *("pooling", "quantized", "explain", "arguments", "sharding", "primitive", "target"),
    *("dispatch", "backends", "operations", "geometry", "numerics", "jax_versions"),
]


def test_imports_go_one_way():
    source = Path(jaxpool.__file__).parent / "_src"
    for path in set(source.rglob("*.py")) - {source / "__init__.py"}:
        layer = path.relative_to(source).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxpool"):
                for alias in node.names:
                    imported = f"{node.module}.{alias.name}".split(".")[2]
                    assert LAYERS.index(imported) >= LAYERS.index(layer), (path, imported)
