"""Lowerings in pure JAX."""

from typing import Any

from jaxpool._src.backends import reference
from jaxpool._src.compat import Target
from jaxpool._src.window import Window


class Xla:
    """Serves every operation with the reference's lowering."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def fuses(self, window: Window) -> bool:
        return False

    def __getattr__(self, operation: str) -> Any:
        return getattr(reference, operation)
