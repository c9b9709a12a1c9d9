"""`jaxpool.explain` reports the choices that a real call makes."""

import jax
import numpy as np
import pytest

import jaxpool
from jaxpool._src.backends.native import library

pytestmark = pytest.mark.quick

X = jax.ShapeDtypeStruct((8, 56, 56, 32), np.float32)


def test_a_named_implementation(implementation):
    [choice] = jaxpool.explain(jaxpool.avg_pool2d, X, 2, implementation=implementation)
    assert (choice.function, choice.operation) == ("avg_pool2d", "window_sum")
    assert choice.implementation == implementation
    assert {implementation, *choice.passed_over} == {"native", "xla", "reference", implementation}


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32"])
def test_the_report_matches_the_program(dtype):
    def pool(x):
        return jaxpool.max_pool2d(x, 3, 2, 1)

    x = jax.ShapeDtypeStruct(X.shape, dtype)
    [choice] = jaxpool.explain(pool, x)
    calls_kernel = f"custom_call @{library.TARGET}" in jax.jit(pool).lower(x).as_text()
    assert choice.implementation == ("native" if calls_kernel else "xla")


def test_the_reason_against_the_kernels(native):
    explanation = jaxpool.explain(jaxpool.max_pool2d, np.ones((4, 4, 1), np.int32), 2)
    assert "int32" in explanation[0].passed_over["native"]
    assert str(explanation).startswith("max_pool2d (window_max): xla\n  not native: ")


def test_without_kernels(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "PATH", tmp_path / "missing.so")
    x = np.arange(14, dtype=np.float32).reshape(7, 2)
    with jax.default_device(jax.devices("cpu")[0]):
        [choice] = jaxpool.explain(jaxpool.max_pool1d, x, 7)
        assert "not built" in choice.passed_over["native"]
        assert jaxpool.max_pool1d(x, 7).tolist() == [[12, 13]]
        with pytest.raises(NotImplementedError, match=r"^max_pool1d: .*not built"):
            jaxpool.max_pool1d(x, 7, implementation="native")


def test_every_pass_of_a_gradient_is_listed_once():
    def loss(x):
        pooled = jaxpool.max_pool2d(
            jaxpool.max_pool2d(x, 2, implementation="xla"), 2, implementation="xla"
        )
        return (jaxpool.global_avg_pool2d(pooled) ** 2).sum()

    passes = [(choice.function, choice.operation) for choice in jaxpool.explain(jax.grad(loss), X)]
    assert passes == [
        ("max_pool2d", "window_argmax"),
        ("global_avg_pool2d", "window_sum"),
        ("global_avg_pool2d", "window_spread"),
        ("max_pool2d", "put"),
    ]


def test_a_function_that_is_already_compiled():
    pool, x = jax.jit(lambda x: jaxpool.sum_pool1d(x, 2)), np.ones((4, 1), np.float32)
    pool(x)
    for _ in range(2):
        assert [choice.function for choice in jaxpool.explain(pool, x)] == ["sum_pool1d"]


def test_a_function_that_does_not_pool():
    explanation = jaxpool.explain(jax.nn.relu, X)
    assert (len(explanation), str(explanation)) == (0, "no pooling happens in this call")


def test_a_result_in_place_of_a_function():
    with pytest.raises(TypeError, match=r"^explain: function must be callable"):
        jaxpool.explain(np.ones(3))


def test_boxes_on_a_split_batch_name_the_lowering_that_runs():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "batch")
    split = jax.NamedSharding(mesh, jax.P("batch"))
    x, boxes = (jax.ShapeDtypeStruct(s, "f", sharding=split) for s in [(2, 8, 8, 3), (2, 5, 4)])

    def text(implementation):
        pool = jax.jit(lambda *a: jaxpool.roi_align(*a, 2, implementation=implementation))
        return pool.lower(x, boxes).as_text()

    [choice] = jaxpool.explain(jaxpool.roi_align, x, boxes, 2)
    assert (choice.implementation == "reference") == (text(None) == text("reference"))


def test_a_transpose_is_not_called_a_convolution():
    def model(x):
        return jaxpool.avg_pool2d(x.transpose(0, 3, 1, 2), 2, layout="NCHW")

    assert "convolution" not in str(jaxpool.explain(model, X))
