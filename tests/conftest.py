"""Markers, Hypothesis's settings and the fixture that runs a test on every implementation.

Environment variables:
    JAXPOOL_REQUIRE_NATIVE=1: Missing kernels fail their tests instead of skipping them.
    JAXPOOL_TEST_DEPTH=N: Random tests try N times as many examples, and shrink their failures.
"""

import gc

import jax
import pytest
from comparison import IMPLEMENTATIONS, light_compiler_options, require
from jax._src import compiler

# These hold no tests, but `--doctest-modules` would import them.
collect_ignore = ["conftest.py", "data", "support"]


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: the short run for the oldest and the newest JAX")
    config.addinivalue_line("markers", "slow: left to `make test-slow`")
    config.addinivalue_line("markers", "lightly_optimized: not about the machine code's rounding")
    config.addinivalue_line("markers", "fully_optimized: even for the reference and for lax")
    # Tracing makes millions of objects, and each full collection would visit all imports again.
    gc.set_threshold(200_000, 50, 1000)


def pytest_collection_finish():
    # What was imported until now stays, so the collection after each module need not visit it.
    gc.freeze()


@pytest.fixture
def native():
    require("native")


@pytest.fixture(
    params=[pytest.param(i, marks=[pytest.mark.slow] * (i == "lax")) for i in IMPLEMENTATIONS]
)
def implementation(request):
    require(request.param)
    return request.param


@pytest.fixture(autouse=True)
def _optimize_lightly_where_marked(request, monkeypatch):
    """Extends `comparison.lightly_optimized` to eager calls and to the `jit` of other code.

    The two implementations that are not meant for speed get it unless a marker says otherwise.
    """
    marked, case = request.node.get_closest_marker, getattr(request.node, "callspec", None)
    plain = case and case.params.get("implementation") in ("reference", "lax")
    if marked("fully_optimized") or not (plain or marked("lightly_optimized")):
        return
    light, usual = light_compiler_options(), compiler.get_compile_options

    def get_compile_options(*, env_options_overrides, **others):
        return usual(env_options_overrides=light | env_options_overrides, **others)

    monkeypatch.setattr(compiler, "get_compile_options", get_compile_options)


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_programs():
    """Each compiled program holds memory mappings, of which a process may have only so many."""
    yield
    jax.clear_caches()
    gc.collect()
