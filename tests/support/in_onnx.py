"""Converts functions with jaxpool's `to_onnx`, and runs them in ONNX Runtime."""

import jax
import numpy as np
import onnx
import onnxruntime
from comparison import assert_outputs, lightly_optimized

from jaxpool.compat.jax2onnx import to_onnx


def types(arrays, batch="B"):
    """The arrays' types. Unless it is None, `batch` names each first axis as long as the first."""
    shapes = [
        (batch, *x.shape[1:]) if batch and len(x) == len(arrays[0]) else x.shape for x in arrays
    ]
    return [jax.ShapeDtypeStruct(shape, x.dtype) for shape, x in zip(shapes, arrays, strict=True)]


def run(model, *arrays):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def kinds(model):
    return [node.op_type for node in model.graph.node]


def compare_with_oracle(calls, x, batch="B", implementation=None, **options):
    """Converts the calls as one model, whose inputs are `x` and the calls' arrays."""
    arrays, structure = jax.tree.flatten((x, [call.arrays for call in calls]))

    def pools(*arrays):
        x, named = jax.tree.unflatten(structure, arrays)
        return [c.function(implementation)(x, **own) for c, own in zip(calls, named, strict=True)]

    model = to_onnx(pools, types(arrays, batch), **options)
    outputs = iter(run(model, *arrays))
    for call in calls:
        actual = (next(outputs), next(outputs)) if call.has_indices else next(outputs)
        try:
            assert_outputs(call, x, actual, call.expected(x))
        except AssertionError as error:
            error.add_note(f"{call.name} of {x.shape}: {call.options}")
            raise
    return model


def compare_with_jax(function, arrays, shapes=None, atol=2e-6, model=None, **options):
    """Converts `function` for these shapes, unless `model` is given, and runs both on `arrays`."""
    shapes = shapes or [x.shape for x in arrays]
    given = [jax.ShapeDtypeStruct(shape, x.dtype) for shape, x in zip(shapes, arrays, strict=True)]
    model = model or to_onnx(function, given, **options)
    expected = jax.tree.leaves(lightly_optimized(function)(*arrays))
    for i, (actual, y) in enumerate(zip(run(model, *arrays), expected, strict=True)):
        limit = atol if y.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, y, limit, limit, err_msg=f"result {i}", strict=True)
    return model
