"""Has the API page show each docstring's example as code."""

from typing import Any

import griffe


class ExampleSections(griffe.Extension):
    """Griffe reads `Examples:` as a console session, but `Example:` as Markdown."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.docstring:
            func.docstring.value = func.docstring.value.replace("\nExample:\n", "\nExamples:\n")
