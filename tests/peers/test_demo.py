"""The demo, and the pictures that people give it."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from examples import demo, photo

COLOUR = np.asarray(photo.read().resize((20, 30)))
GREY = np.asarray(Image.fromarray(COLOUR).convert("L"))


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return np.asarray(photo.read(tmp_path / name))


@pytest.mark.parametrize(
    ("pixels", "name"),
    [
        (GREY, "grey.png"),
        (GREY.astype(np.uint16) * 257, "deep.png"),
        (GREY.astype(np.uint16) * 257, "deep.tiff"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "big-endian.tiff"),
    ],
)
def test_greys_keep_their_brightness(tmp_path, pixels, name):
    np.testing.assert_array_equal(
        saved(tmp_path, Image.fromarray(pixels), name), np.dstack([GREY] * 3)
    )


@pytest.mark.parametrize("name", ["palette.png", "palette.gif"])
def test_a_palette_gives_its_colours(tmp_path, name):
    image = Image.fromarray(COLOUR).quantize(16)
    colours = np.reshape(image.getpalette(), (-1, 3))
    np.testing.assert_array_equal(saved(tmp_path, image, name), colours[np.asarray(image)])


def test_transparent_pixels_are_white(tmp_path):
    opaque = GREY > 100
    image = Image.fromarray(np.dstack([COLOUR, opaque * np.uint8(255)]))
    expected = np.where(opaque[..., None], COLOUR, 255)
    np.testing.assert_array_equal(saved(tmp_path, image, "cut-out.png"), expected)


def test_a_picture_taken_sideways_is_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = Image.fromarray(np.rot90(COLOUR))
    upright = saved(tmp_path, sideways, "phone.jpg", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(upright.astype(int), COLOUR, atol=5)


@pytest.mark.parametrize("size", [None, (1, 1), (2000, 3)])
def test_demo_saves_a_figure_and_prints_times(tmp_path, capsys, size):
    arguments = ["--out", str(tmp_path / "new folder")]
    if size:
        photo.read().resize(size).save(tmp_path / "my photo.png")
        arguments.append(str(tmp_path / "my photo.png"))
    demo.main(arguments)

    printed = capsys.readouterr().out
    assert "reduce_window" in printed
    assert printed.count(" ms") == 16
    assert ("Shrinking" in printed) == (size == (2000, 3))
    assert np.asarray(photo.read(tmp_path / "new folder" / "demo.png")).std() > 0


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.touch(), "cannot identify image file"),
        (lambda path: path.write_text("a,b\n1,2\n"), "cannot identify image file"),
        (lambda path: path.write_bytes(photo.SAMPLE.read_bytes()[:9000]), "truncated"),
        (lambda path: Image.fromarray(GREY / np.float32(255)).save(path, "TIFF"), "32-bit"),
    ],
    ids=["missing", "folder", "empty", "text", "cut short", "floats"],
)
def test_demo_says_why_a_file_cannot_be_read(tmp_path, capsys, make, reason):
    path = tmp_path / "picture"
    make(path)
    with pytest.raises(SystemExit) as stop:
        demo.main([str(path), "--out", str(tmp_path / "out")])
    message = capsys.readouterr().err
    assert stop.value.code == 2
    assert f"cannot read {path} as a picture" in message
    assert reason in message
    assert not (tmp_path / "out").exists()
