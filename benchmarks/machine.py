"""The hardware, versions and allocator settings that a run depends on."""

import importlib.metadata
import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from benchmarks import peers

# Without these, glibc returns large arrays to the kernel, and page faults drown the comparison.
# The arenas of worker threads give memory back whatever the other two say, hence the limit of one.
MALLOC_VARIABLES = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
}


def malloc_variables() -> dict[str, str]:
    """Returns the malloc variables that this process runs with."""
    return {name: os.environ[name] for name in MALLOC_VARIABLES if name in os.environ}


def restart_with(variables: dict[str, str]) -> None:
    """Starts this command again unless it has exactly these malloc variables.

    glibc reads them only when a process starts.
    """
    if malloc_variables() != variables:
        others = {name: value for name, value in os.environ.items() if name not in MALLOC_VARIABLES}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], others | variables)


def hardware() -> dict[str, Any]:
    """Describes the device that JAX found."""
    device = jax.devices()[0]
    name = _processor() if device.platform == "cpu" else device.device_kind
    return {"platform": device.platform, "device": name, "threads": peers.THREADS}


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()


def versions(peer_names: Sequence[str]) -> dict[str, str]:
    """Returns the versions of Python, JAX and these peers."""
    packages = ["jax", *(peers.PACKAGES[name][0] for name in peer_names)]
    found = {package: importlib.metadata.version(package) for package in packages}
    return {"python": platform.python_version(), **found}
