"""Set-up shared by the tests and by the examples in docstrings and in the manual."""

import jax
import jax.numpy as jnp
import pytest

import jaxpool

# These import jax2onnx, which only the tests against peers have.
collect_ignore = ["jaxpool/_src/converters", "jaxpool/compat/jax2onnx.py"]

# Sharding needs several devices. Everything else still runs on the default one.
jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, jaxpool=jaxpool)
