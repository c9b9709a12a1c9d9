"""Errors that fit a drop-in."""

import contextlib
import re
from collections.abc import Iterator

from jaxpool._src import arguments as args


@contextlib.contextmanager
def errors_of(name: str) -> Iterator[None]:
    """Starts errors with `name`, and drops advice about options that a drop-in lacks."""
    try:
        with args.calling(name):
            yield
    except (TypeError, ValueError) as error:
        if named := re.match(r"\w*pool\w*: ", str(error)):
            message = re.sub(
                r'([;.] [^;.]*(layout="\w+"|axis=\d))+\.', ".", str(error)[named.end() :]
            )
            error.args = (f"{name}: {message}",)
        raise
