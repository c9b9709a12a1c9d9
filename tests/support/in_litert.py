"""Converts a function for LiteRT, as the manual's recipe does, and runs it there."""

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from jax.experimental import jax2tf


class Model:
    """A converted function of one array.

    Args:
        function: It gives one array.
        x: An input. With `int8` it also calibrates the model, whose ends are then int8 too.
        any_batch: Whether the size of the first axis is symbolic.
    """

    def __init__(self, function, x, *, int8=False, any_batch=False):
        shapes = ["b, ..."] if any_batch else None
        converted = jax2tf.convert(function, with_gradient=False, polymorphic_shapes=shapes)
        signature = tf.TensorSpec((None, *x.shape[1:]) if any_batch else x.shape, x.dtype)
        concrete = tf.function(converted, autograph=False).get_concrete_function(signature)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
        if int8:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: [[x]]
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        self.interpreter = Interpreter(model_content=converter.convert())
        self.operators = [entry["op_name"] for entry in self.interpreter._get_ops_details()]
        self.dtypes = {entry["dtype"] for entry in self.interpreter.get_tensor_details()}
        [self.input] = self.interpreter.get_input_details()
        [self.output] = self.interpreter.get_output_details()

    @property
    def step(self):
        """The larger quantization step of the model's two ends."""
        return max(self.input["quantization"][0], self.output["quantization"][0])

    def __call__(self, x):
        scale, zero_point = self.input["quantization"]
        if scale:
            x = np.clip(np.rint(x / scale + zero_point), -128, 127).astype(np.int8)
        self.interpreter.resize_tensor_input(self.input["index"], x.shape)
        self.interpreter.allocate_tensors()
        self.interpreter.set_tensor(self.input["index"], np.ascontiguousarray(x))
        self.interpreter.invoke()
        y = self.interpreter.get_tensor(self.output["index"])
        scale, zero_point = self.output["quantization"]
        return (y.astype(np.float32) - zero_point) * scale if scale else y


def assert_right(call, x, actual, atol=1e-5):
    """Compares with the oracle. The converter makes an infinity the largest finite number."""
    largest = np.finfo(np.float32).max
    actual, expected = (np.clip(y, -largest, largest) for y in (actual, call.expected(x).values))
    assert actual.shape == expected.shape, call
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=atol, err_msg=f"{call} {x.shape}")
