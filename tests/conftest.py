"""Markers, Hypothesis's settings and the fixture that runs a test on every implementation.

Environment variables:
    JAXPOOL_REQUIRE_NATIVE=1: Missing kernels fail their tests instead of skipping them.
    JAXPOOL_TEST_DEPTH=N: Random tests try N times as many examples, and shrink their failures.
"""

import os

import jax
import pytest

from jaxpool._src.backends import library

pytest.register_assert_rewrite("comparison")

# `--doctest-modules` would import this file again, under the name of the top-level one.
collect_ignore = ["conftest.py"]


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: the short run for the oldest and the newest JAX")


@pytest.fixture
def native():
    """Makes sure that the kernels can run."""
    loaded = library.load()
    if isinstance(loaded, str):
        required = os.environ.get("JAXPOOL_REQUIRE_NATIVE") == "1"
        (pytest.fail if required else pytest.skip)(loaded)
    if jax.default_backend() != "cpu":
        pytest.skip("the kernels run only on the CPU")


@pytest.fixture(params=["reference", "xla", "native"])
def implementation(request):
    if request.param == "native":
        request.getfixturevalue("native")
    return request.param


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_programs():
    """Each compiled program holds memory mappings, of which a process may have only so many."""
    yield
    jax.clear_caches()
