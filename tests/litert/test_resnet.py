"""The pretrained ResNet-18 of the examples, in LiteRT."""

import jax
import numpy as np
import pytest
from in_litert import Model

import jaxpool
from examples import photo, resnet


@pytest.fixture(scope="module")
def weights():
    return resnet.load_weights()


@pytest.mark.parametrize(
    ("implementation", "layout", "int8"),
    [(None, "NHWC", False), ("reduce_window", "NCHW", False), ("reduce_window", "NHWC", True)],
)
def test_predictions(weights, implementation, layout, int8):
    def network(x):
        return resnet.forward(weights, x, layout)

    x = np.asarray(resnet.preprocess(photo.read(), layout))
    [expected] = np.asarray(jax.jit(resnet.forward, static_argnums=2)(weights, x, layout))
    with jaxpool.default_implementation(implementation):
        model = Model(network, x, int8=int8)
    [logits] = model(x)
    if implementation:
        assert {"MAX_POOL_2D", "AVERAGE_POOL_2D"} <= set(model.operators)
    if int8:
        assert np.float32 not in model.dtypes
        assert logits.argmax() == expected.argmax()
        assert np.corrcoef(logits, expected)[0, 1] > 0.98
    else:
        np.testing.assert_allclose(logits, expected, atol=1e-3)
