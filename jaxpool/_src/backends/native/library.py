"""Loads the compiled kernels, registers them with XLA, and chooses their instruction set."""

import contextlib
import ctypes
import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import jax

from jaxpool._src.jax_internals import register_cpu_handler_now

# The names by which XLA finds the handlers. The library exports each as `<name>_handler`.
TARGETS = TARGET, FILTERS, REGIONS = "jaxpool", "jaxpool_filters", "jaxpool_regions"
PATH = Path(__file__).with_name("libjaxpool.so")


REINSTALL = (
    "To build them for the installed jaxlib, install setuptools, and install jaxpool again with "
    "pip's options --force-reinstall --no-deps --no-build-isolation --no-cache-dir"
)


def _handlers(symbols: ctypes.CDLL) -> dict[str, object]:
    return {name: jax.ffi.pycapsule(symbols[f"{name}_handler"]) for name in TARGETS}


def register_early() -> None:
    """Lets a program that was compiled in another process find the kernels.

    Any failure waits for `load`, which reports it if the kernels are ever needed.
    """
    with contextlib.suppress(Exception):
        for target, handler in _handlers(ctypes.CDLL(str(PATH))).items():
            register_cpu_handler_now(target, handler)


class Library:
    """The shared library, registered with XLA under the names in `TARGETS`."""

    def __init__(self, path: Path) -> None:
        self._symbols = ctypes.CDLL(str(path))
        self._symbols.jaxpool_available_instruction_set.restype = ctypes.c_char_p
        self._symbols.jaxpool_instruction_set.restype = ctypes.c_char_p
        self._symbols.jaxpool_use_instruction_set.restype = ctypes.c_bool
        if forced := os.environ.get("JAXPOOL_INSTRUCTION_SET"):
            self._use(forced)
        for target, handler in _handlers(self._symbols).items():
            jax.ffi.register_ffi_target(target, handler, platform="cpu")

    @property
    def instruction_sets(self) -> tuple[str, ...]:
        """Those that this processor can run, best first."""
        names = map(self._symbols.jaxpool_available_instruction_set, itertools.count())
        return tuple(name.decode() for name in itertools.takewhile(bool, names))

    @property
    def instruction_set(self) -> str:
        """The one in use."""
        return self._symbols.jaxpool_instruction_set().decode()

    @contextlib.contextmanager
    def using(self, instruction_set: str) -> Iterator[None]:
        """Forces an instruction set, for all threads and for programs already compiled too."""
        before = self.instruction_set
        self._use(instruction_set)
        try:
            yield
        finally:
            self._use(before)

    def _use(self, name: str) -> None:
        if not self._symbols.jaxpool_use_instruction_set(name.encode()):
            raise ValueError(
                f"jaxpool: the instruction set {name!r} is not available on this processor. "
                f"JAXPOOL_INSTRUCTION_SET may be one of {self.instruction_sets}, or unset."
            )


_lock = threading.Lock()
_loaded: dict[Path, Library | str] = {}


def load() -> Library | str:
    """The library, or the reason why there is none."""
    with _lock:
        if PATH not in _loaded:
            _loaded[PATH] = _open(PATH)
        return _loaded[PATH]


def _open(path: Path) -> Library | str:
    if not path.exists():
        return "the kernels were not built when jaxpool was installed"
    # Until the CPU back end has started, JAX would only queue the handlers.
    jax.devices("cpu")
    try:
        return Library(path)
    except jax.errors.JaxRuntimeError as error:
        return f"XLA refused the kernels ({error}). {REINSTALL}"
    except (OSError, AttributeError) as error:  # A library from an older release lacks symbols.
        return f"the kernels could not be loaded ({error}). {REINSTALL}"


register_early()
