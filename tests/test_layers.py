"""What keeps the layers of the source apart."""

import ast
from pathlib import Path

import jaxpool

SOURCE = Path(jaxpool.__file__).parent / "_src"
LAYERS = [
    *("converters", "pooling", "quantized", "explain", "arguments", "staging", "replay"),
    "primitive",
    *("lowering", "backends", "operations", "geometry", "numerics", "jax_internals"),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_go_one_way():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        layer = path.relative_to(SOURCE).with_suffix("").parts[0]
        for name in imports(path):
            if name.startswith("jaxpool"):
                assert LAYERS.index(name.split(".")[2]) >= LAYERS.index(layer), (path, name)


def test_one_module_reaches_what_jax_does_not_promise():
    unstable = ("jax.extend", "jax.interpreters", "jax._src", "jaxlib")
    paths = SOURCE.parent.rglob("*.py")
    users = {path.name for path in paths for name in imports(path) if name.startswith(unstable)}
    assert users == {"jax_internals.py"}
