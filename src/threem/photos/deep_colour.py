"""Colour photos with 10 or 12 bits stored in 16. Pillow keeps each value's high byte, so they would be nearly black."""

import re
import sys

import numpy as np
from PIL import Image, ImageFile

from threem.photos.pixels import eight_bit_values

_DEEP_RGB = re.compile(r"RGB;16([BLN])")
MAX_HIGH_BYTE = 15  # of a 12-bit value


def with_full_range(image: Image.Image) -> Image.Image:
    """`image` is opened from a file that stays open, and is not yet loaded."""
    if not (isinstance(image, ImageFile.ImageFile) and image.format in ("PNG", "TIFF") and image.fp):
        return image
    file = image.fp
    modes = [tile.args if isinstance(tile.args, str) else (tile.args or ("",))[0] for tile in image.tile]
    match = _DEEP_RGB.fullmatch(str(modes[0])) if modes else None
    if not match or (high := np.asarray(image)).max() > MAX_HIGH_BYTE:
        return image
    # Read again in the other byte order, it gives the low bytes.
    is_big_endian = match[1] == "B" or (match[1] == "N" and sys.byteorder == "big")
    swapped = "RGB;16L" if is_big_endian else "RGB;16B"
    file.seek(0)
    low = Image.open(file, formats=["PNG", "TIFF"])
    low.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped) for tile in low.tile
    ]
    image.paste(Image.fromarray(eight_bit_values(high * np.float32(256) + np.asarray(low))))
    return image
