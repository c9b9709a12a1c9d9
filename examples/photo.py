"""Reads the photographs that the examples work on."""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageOps

# A public-domain portrait of Grace Hopper, which ships with Matplotlib.
SAMPLE = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")


def read(path: Path | str = SAMPLE) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit RGB, with white behind transparency."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    # Pillow's own conversion would clip deep greys at 255, which turns a picture white.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed white level. Save it as PNG or JPEG")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def add_argument(parser: argparse.ArgumentParser) -> None:
    """Adds the optional argument `image`, which is parsed into a picture."""
    parser.add_argument(
        "image",
        nargs="?",
        type=_parse,
        default=str(SAMPLE),
        help="a picture file (default: a portrait that ships with Matplotlib)",
    )


def _parse(path: str) -> Image.Image:
    try:
        return read(Path(path).expanduser())
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise argparse.ArgumentTypeError(f"cannot read {path} as a picture: {reason}") from None
