"""TIFFs, of which Pillow reads only the everyday 8-bit kinds rightly."""

import logging
from typing import IO, cast

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from bench.system.errors import InputError

from .depth import Depth
from .pillow import as_image, check_size, upright

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a fault that matters is raised too


def scientific(file: IO[bytes], where: str, depth: Depth) -> Image.Image | None:
    """None for an everyday TIFF."""
    with TiffFile(file) as tiff:
        series = tiff.series[0]
        page = cast(TiffPage, series.keyframe)
        check_size(page.imagewidth, page.imagelength)
        if (planes := series.size // (page.size // page.imagedepth)) > 1:
            raise InputError(f"{where} is a stack of {planes:,} planes or bands; save one grey or RGB picture a file")
        bands, grey = page.samplesperpixel, page.photometric in GREYS
        if bands > 4 or (grey and bands in (2, 4) and not set(page.extrasamples[-1:]) & set(ALPHAS)):
            raise InputError(f"{where} has {bands} bands; save one of them as grey, or three as RGB")
        assert page.dtype is not None
        if page.dtype.kind in "bu" and page.dtype.itemsize == 1 and not (grey and bands > 2):
            return None
        cmyk = page.photometric == PHOTOMETRIC.SEPARATED and bands == 4
        if page.dtype.kind == "c" or not (grey or cmyk or page.photometric == PHOTOMETRIC.RGB):
            kind = getattr(page.photometric, "name", page.photometric)
            raise InputError(f"{where} holds {page.dtype} {kind} values; convert it to grey or RGB")

        values = np.moveaxis(page.asarray(), page.axes.index("S"), -1) if bands > 1 else page.asarray()[..., None]
        alpha = bands in (2, 4) and not cmyk and page.extrasamples[-1:] != (EXTRASAMPLE.UNSPECIFIED,)
        values = values if alpha or cmyk else values[..., :3]
        declared = page.bitspersample if page.dtype.name == "uint16" else None
        pixels = np.array(depth.to_8_bits(values, alpha, declared))
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels[..., : bands - alpha] ^= 255
        image = as_image(pixels)
        if cmyk:
            image = Image.merge("CMYK", image.split())
        elif bands == 4 and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            image = Image.merge("RGBa", image.split()).convert("RGBA")
        return upright(image, int(page.tags.valueof("Orientation", 1)))
