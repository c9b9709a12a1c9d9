"""These tests need JAX's CUDA plugin, which `make test-gpu-compile` installs, but no GPU."""

import importlib.util

if not importlib.util.find_spec("jax_cuda13_plugin"):
    collect_ignore_glob = ["*"]
