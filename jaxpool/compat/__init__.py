"""Drop-ins for the pooling of Flax and PyTorch, and the way to ONNX through jax2onnx."""
