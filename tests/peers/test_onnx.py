"""`jaxpool.compat.jax2onnx.to_onnx`, checked in ONNX Runtime."""


import catalogue
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from comparison import assert_outputs

from jaxpool.compat.jax2onnx import to_onnx


def types(arrays, batch="B"):
    shapes = [(batch, *x.shape[1:]) if batch else x.shape for x in arrays]
    return [jax.ShapeDtypeStruct(shape, x.dtype) for shape, x in zip(shapes, arrays, strict=True)]


def run(model, *arrays):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def kinds(model):
    return [node.op_type for node in model.graph.node]


def check(calls, x, batch="B", implementation=None, transform=lambda f: f, **options):
    """Converts the calls as one model, with their arrays as inputs, and compares with the oracle."""
    named = [call.arrays for call in calls]
    arrays, structure = jax.tree.flatten((x, named))
    pools = [call.function(implementation) for call in calls]

    def model(*arrays):
        x, named = jax.tree.unflatten(structure, arrays)
        return [pool(x, **own) for pool, own in zip(pools, named, strict=True)]

    outputs = iter(run(to_onnx(transform(model), types(arrays, batch), **options), *arrays))
    for call in calls:
        actual = (next(outputs), next(outputs)) if call.has_indices else next(outputs)
        try:
            assert_outputs(call, x, actual, call.expected(x))
        except AssertionError as error:
            error.add_note(f"{call.name}: {call.options}")
            raise


SHAPE = (3, 17, 9, 5)
CALLS = catalogue.all_calls(SHAPE)


@pytest.mark.parametrize("name", CALLS)
def test_the_catalogue(name):
    check([CALLS[name]], catalogue.image(SHAPE))
