"""Builds the optional CPU kernels. Everything else about the package is in pyproject.toml."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCES = Path("csrc")
LIBRARY = Path("jaxpool/_src/backends/native/libjaxpool.so")
# Contraction into fused multiply-adds would make results depend on the processor.
FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden"]
COMPILER = shlex.split(os.environ.get("CXX") or "c++")
CXXFLAGS = shlex.split(os.environ.get("CXXFLAGS", ""))
LDFLAGS = shlex.split(os.environ.get("LDFLAGS", ""))

REQUEST = os.environ.get("JAXPOOL_NATIVE", "")
if REQUEST not in ("", "0", "1"):
    sys.exit(f"JAXPOOL_NATIVE={REQUEST} must be 0 to skip the kernels, 1 to insist, or unset.")
REQUIRED = REQUEST == "1"
POSSIBLE = os.name == "posix" and shutil.which(COMPILER[0]) is not None
WANTED = REQUIRED or (REQUEST != "0" and POSSIBLE)

# The kernels are built against the headers of the oldest supported jaxlib, which newer ones accept.
# It is named here, and not in pyproject.toml, so that a build without kernels does not fetch it.
JAXLIB = [
    "jaxlib==0.7.2; python_version < '3.15'",
    # That release has no wheel for later versions of Python.
    "jaxlib==0.11.1; python_version == '3.15'",
    "jaxlib; python_version > '3.15'",
]

COMPILING = (
    "compiling the optional CPU kernels, which takes a minute or two on two cores.\n"
    "To skip them, press Ctrl-C and run the same command with JAXPOOL_NATIVE=0 before it."
)


def terminal() -> TextIO | None:
    """The user's terminal, which stays in reach although pip hides what a build prints."""
    try:
        return open("/dev/tty", "w")
    except OSError:
        return None


TERMINAL = terminal()


def say(message: str) -> None:
    """Without a terminal this warns, because a recent pip shows the warnings of each step."""
    if TERMINAL:
        print(f"\njaxpool: {message}", file=TERMINAL, flush=True)
    else:
        warnings.warn(f"jaxpool: {message}", stacklevel=2)


def run_compiler(*arguments: str | Path) -> None:
    command = [*COMPILER, *FLAGS, "-pthread", *CXXFLAGS]
    try:
        subprocess.run([*command, *arguments], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CompileError(error) from error


def ffi_headers() -> Path:
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise CompileError("jaxlib, whose headers the kernels need, is not installed")
    return Path(jaxlib.origin).parent / "include"


class BuildKernels(build_ext):
    """Builds a plain shared library, which needs neither Python's headers nor its version."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        print(f"\njaxpool: {COMPILING}", file=TERMINAL or sys.stderr, flush=True)
        try:
            self.compile_and_link(ext)
        except CompileError:
            if not REQUIRED:
                say("the kernels did not compile, so pure JAX will serve. `pip -v` shows why.")
            raise

    def compile_and_link(self, ext: Extension) -> None:
        library = Path(self.get_ext_fullpath(ext.name))
        library.unlink(missing_ok=True)
        for directory in (library.parent, Path(self.build_temp)):
            directory.mkdir(parents=True, exist_ok=True)
        headers = ffi_headers()

        def compile_one(source: str) -> Path:
            compiled = Path(self.build_temp, source.replace("/", "_") + ".o")
            run_compiler("-I", SOURCES, "-isystem", headers, "-c", source, "-o", compiled)
            return compiled

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, ext.sources))
        run_compiler("-shared", *objects, *LDFLAGS, "-o", library)


class Wheel(bdist_wheel):
    """One wheel serves every version of Python, and every platform if it has no kernels."""

    def run(self) -> None:
        # What an earlier build left behind would otherwise be packed too.
        built = self.get_finalized_command("build").build_lib
        Path(built, LIBRARY).unlink(missing_ok=True)
        self.run_command("build")
        if not Path(built, LIBRARY).exists():
            if REQUEST != "0" and not POSSIBLE:
                say("no C++ compiler was found for the CPU kernels, so pure JAX will serve.")
            self.distribution.ext_modules, self.root_is_pure = [], True
        super().run()

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


# pip shows a step's warnings only when it has ended, so this one belongs to the step before.
if WANTED and not TERMINAL and "dist_info" in sys.argv:
    say(COMPILING)

kernels = Extension(
    ".".join(LIBRARY.with_suffix("").parts),
    sources=sorted(path.as_posix() for path in SOURCES.rglob("*.cc")),
    optional=not REQUIRED,
)
setup(
    ext_modules=[kernels] if WANTED else [],
    setup_requires=JAXLIB if WANTED else [],
    cmdclass={"build_ext": BuildKernels, "bdist_wheel": Wheel},
    # The C++ sources belong in the source distribution only.
    include_package_data=False,
)
