"""Pillow images from arrays, for the readers of every format."""

import numpy as np
from PIL import ExifTags, Image, ImageOps

MAX_PIXELS = 150_000_000


def check_size(width: int, height: int) -> None:
    """Raise Pillow's error for an image that is too large to decode."""
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def as_image(pixels: np.ndarray) -> Image.Image:
    """Return 8-bit pixels (H, W, C) as an image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """Return the image turned as this EXIF orientation asks."""
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(image)
