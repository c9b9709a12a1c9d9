"""Turns calls of jaxpool into ONNX nodes. Only `jaxpool.compat.jax2onnx` imports this package.

While jax2onnx traces a model, `plugin` takes each call as a whole. It traces the call once more,
with every operation in the form that `rules` gives it. `primitives` translates that trace into a
small `graph`, which must load in ONNX Runtime before it joins the model.

jax2onnx's own translations of JAX's primitives are not used inside a call. Some of them fail on a
symbolic size, and others give nodes for which ONNX Runtime has no kernel in that dtype.
"""
