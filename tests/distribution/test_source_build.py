"""What a build from source tells the person who waits for it."""

import os
import subprocess
import sys

import pytest

PIP = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "."]
IN_A_TERMINAL = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
# The compiler leaves a mark on the terminal, which shows whether a message came before it.
MARKING = "sh -c 'echo COMPILER >/dev/tty; exec c++ \"$@\"' sh"


def printed(command, folder, **variables):
    inherited = {k: v for k, v in os.environ.items() if k not in ("JAXPOOL_NATIVE", "MAKEFLAGS")}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A new session has no terminal, even if these tests have one.
    options = {"env": inherited | variables, "start_new_session": True, "text": True}
    return subprocess.run(command, cwd=folder, **options, **streams).stdout


def build(folder, **variables):
    """What pip shows in a terminal, and the platforms of the wheels that it built."""
    shown = printed([*IN_A_TERMINAL, *PIP, "-q"], folder, **variables)
    return shown, [wheel.stem.split("-")[-1] for wheel in folder.glob("*.whl")]


def assert_announces(text):
    assert "compiling" in text and "minute" in text and "JAXPOOL_NATIVE=0" in text


def test_pip_says_beforehand_that_it_compiles_how_long_and_how_to_skip_it(small_source):
    shown, platforms = build(small_source, CXX=MARKING)
    assert_announces(shown[: shown.index("COMPILER")])
    assert platforms == ["linux_x86_64"]


def test_pip_says_it_beforehand_in_a_log_too(small_source):
    before, _, after = printed(PIP, small_source, CXX="false").partition("Building wheel")
    assert_announces(before)
    assert "did not compile" in after


def test_skipping_compiles_nothing_and_says_nothing(small_source):
    shown, platforms = build(small_source, CXX=MARKING, JAXPOOL_NATIVE="0")
    assert "COMPILER" not in shown and "jaxpool:" not in shown
    assert platforms == ["any"]


@pytest.mark.parametrize(
    ("compiler", "cause"), [("missing-c++", "no C++ compiler"), ("false", "did not compile")]
)
def test_pip_says_why_there_are_no_kernels(small_source, compiler, cause):
    shown, platforms = build(small_source, CXX=compiler)
    assert cause in shown
    assert platforms == ["any"]


def test_a_build_that_insists_on_the_kernels_fails_without_them(small_source):
    shown, platforms = build(small_source, CXX="false", JAXPOOL_NATIVE="1")
    assert "pure JAX will serve" not in shown
    assert platforms == []


@pytest.mark.parametrize("native", ["0", "1"])
def test_only_a_build_with_kernels_fetches_jaxlib(small_source, native):
    ask = "from setuptools import build_meta as b; print(b.get_requires_for_build_wheel())"
    needed = printed([sys.executable, "-c", ask], small_source, JAXPOOL_NATIVE=native)
    assert needed.splitlines()[-1].startswith('["jaxlib==' if native == "1" else "[]")


def test_make_demo_says_so_first_even_without_a_terminal(small_source):
    # With this for Python, make stops at its first real step.
    make = ["make", "demo", "PYTHON=false"]
    assert_announces(printed(make, small_source).partition("false -m venv")[0])
    assert "compiling" not in printed(make, small_source, JAXPOOL_NATIVE="0")
