"""Gives docstring examples the names that they use without importing them."""

import jax
import jax.numpy as jnp
import pytest

import jaxpool


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, jaxpool=jaxpool)
