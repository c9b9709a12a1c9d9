"""Runs a small program on this process's CPU, to learn how XLA treats it."""

import threading
from collections.abc import Callable

import jax
from jax import Array


def fault_on_cpu(condition: Callable[[], Array]) -> str | None:
    """Why `condition` does not hold, or None if it does. It works while a program is lowered."""
    faults: list[str | None] = []

    def run() -> None:
        try:
            with jax.default_device(jax.local_devices(backend="cpu")[0]):
                holds = jax.device_get(jax.jit(condition).lower().compile()())
            faults.append(None if holds else "a trial gave a wrong result")
        except Exception as error:  # What a later JAX will raise cannot be known.
            faults.append(str(error) or type(error).__name__)

    # A new thread has none of the caller's traces, meshes and debugging modes.
    thread = threading.Thread(target=run)
    try:
        thread.start()
        thread.join()
    except RuntimeError:  # Python 3.12 starts no thread once the main one has ended.
        run()
    return faults[0]
