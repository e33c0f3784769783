"""Pixels of more than 8 bits, and scientific TIFFs."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile

from bench.data.images import Picture, decode
from tests.data.test_data import encoded, inspect, load
from tests.helpers import bench, picture

COLOUR = np.stack([picture(i) for i in range(12)])
GREY = COLOUR[..., 0]


def tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def saved(root, images, write):
    root.mkdir()
    if write is None:
        np.savez(root / "set.npz", images=images)
        return root / "set.npz"
    for i, image in enumerate(images):
        (root / f"{i}.png").write_bytes(write(np.ascontiguousarray(image)))
    return root


@pytest.mark.parametrize(
    ("images", "bits", "write"),
    [
        (GREY, 12, encoded),
        (GREY, 14, tiff),
        (GREY, 10, lambda image: encoded(image, "PPM")),
        (COLOUR, 12, imagecodecs.png_encode),
        (COLOUR, 10, tiff),
        (COLOUR, 8, None),
    ],
)
def test_a_part_of_16_bits_needs_its_white_level(tmp_path, images, bits, write):
    white, clean = 2**bits - 1, saved(tmp_path / "clean", images, None)
    deep = saved(tmp_path / "deep", images.astype("u2") << bits - 8, write)
    bench("data", deep).refused(f"to {255 << bits - 8} ", "--white-level", "data.white_level", white)
    assert inspect(deep, "--white-level", white) == inspect(clean)
    kind = "data=folder" if write else "data=npz"
    assert load(kind, f"data.path={deep}", f"data.white_level={white}").facts.counts == (9,)
    scored = bench("score", deep, clean, "--extractor=pixels", "--metrics=fd", f"--white-level={white}", "--json")
    assert scored.json()["fd"] == pytest.approx(0, abs=1e-6)


def test_the_range_is_judged_over_the_set(tmp_path):
    images = GREY.astype("u2") * 257
    images[0] //= 100  # one dark picture is just dark
    assert inspect(saved(tmp_path / "a", images, encoded)) == inspect(
        saved(tmp_path / "b", (images >> 8).astype("u1"), None)
    )
    images = GREY.astype("u2") * 16
    images[0, 0, 0] = 65535
    bench("data", saved(tmp_path / "hot", images, encoded)).refused("mostly to 4080")
    mixed = saved(tmp_path / "mixed", [*GREY[:9], *images[9:]], encoded)
    bench("data", mixed).refused("uint16")
    assert inspect(mixed, "--white-level", 4095) == inspect(saved(tmp_path / "clean", GREY, None))


@pytest.mark.parametrize(("kind", "write"), [("u1", encoded), ("u1", None), ("i8", None)])
def test_masks_of_0_and_1(tmp_path, kind, write):
    masks = saved(tmp_path / "masks", (GREY > 99).astype(kind), write)
    bench("data", masks).refused("from 0 to 1 ")
    assert inspect(masks, "--white-level", 1) == inspect(saved(tmp_path / "clean", GREY > 99, None))


def test_sides_of_different_white_levels(tmp_path):
    real, fake = saved(tmp_path / "real", GREY.astype("f4"), None), saved(tmp_path / "fake", GREY / 255, None)
    command = "score", real, fake, "--extractor=pixels", "--metrics=fd", "--json", "--white-level=255"
    bench(*command).refused("fake", "does not fit", "twice")
    assert bench(*command, "--white-level=1").json()["fd"] == pytest.approx(0, abs=1e-6)
    bench(*command, "--white-level=0").refused("positive")


WIDE, ALPHA = COLOUR[0].astype("u2") * 257, np.full((16, 16, 1), 65535, "u2")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (WIDE, {"compression": "lzw", "byteorder": ">"}),
        (WIDE, {"bigtiff": True, "tile": (16, 16)}),
        (np.moveaxis(WIDE, -1, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.moveaxis(COLOUR[0], -1, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (COLOUR[0], {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.dstack([WIDE, ALPHA]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (np.dstack([WIDE, ~ALPHA]), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (np.dstack([~WIDE, ~ALPHA]), {"photometric": "separated"}),
        (np.rot90(WIDE), {"extratags": [(274, "H", 1, 6)]}),
        (COLOUR[0] / 255, {"photometric": "rgb"}),
        (~WIDE[..., 0], {"photometric": "miniswhite"}),
        (~GREY[0], {"photometric": "miniswhite"}),
        (GREY[0] / 255, {}),
        (GREY[0].astype("i2"), {}),
    ],
)
def test_a_tiff_shows_what_it_holds(values, options):
    expected = COLOUR[0] if values.ndim == 3 else GREY[0, ..., None]
    assert (decode(Picture("x", tiff(values, **options)), 16) == expected).all()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (tiff(np.dstack([WIDE, WIDE]), photometric="minisblack", planarconfig="contig"), "6 bands"),
        (tiff(GREY[:2].T, photometric="minisblack", planarconfig="contig"), "2 bands"),
        (tiff(GREY[:5], photometric="minisblack"), "stack of 5"),
        (tiff(GREY[0].astype("c8")), "complex64"),
        (tiff(GREY[0].astype("i2") - 1000), "black must be 0"),
        (tiff(WIDE, compression="zlib")[:-99], "cannot be read"),
        (tiff(WIDE)[:9], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tiff_that_is_no_picture_is_refused_for_what_it_is(tmp_path, content, words):
    (tmp_path / "scan.tif").write_bytes(content)
    bench("data", tmp_path).refused(words)
