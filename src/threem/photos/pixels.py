"""A decoded image of any mode, depth, orientation or colour space, as upright 8-bit sRGB."""

import contextlib
import io

import numpy as np
from PIL import ExifTags, Image, ImageCms

# No encoder looks at more than this many pixels a side, so a large photo is decoded at reduced size.
WORKING_SIDE = 1024
UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_rgb(image: Image.Image) -> Image.Image:
    image.load()  # in full, so a truncated file fails here
    profile = image.info.get("icc_profile")
    image = _upright(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = Image.fromarray(eight_bit_values(np.asarray(image, dtype=np.float32)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "CMYK":
        image = image.convert("RGB")
    factor = min(image.size) // WORKING_SIDE
    image = _in_srgb(image.reduce(factor) if factor > 1 else image, profile).convert("RGB")
    image.info = {}  # all of it is applied, and must not be applied again
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Not `ImageOps.exif_transpose`, which writes every tag again and fails on any that is mistyped."""
    try:
        turn = UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a damaged block gets nearly any error out of the parser
        turn = None
    return image if turn is None else image.transpose(turn)


def eight_bit_values(values: np.ndarray) -> np.ndarray:
    """A deep image does not say what white is: cameras and scanners store 10 or 12 bits in 16."""
    values = np.nan_to_num(values)
    top = float(values.max())
    white = next((level for level in (1.0, 255.0, 1023.0, 4095.0, 65535.0) if top <= level), top)
    scaled: np.ndarray = (values.clip(0) * (255 / white)).round().astype(np.uint8)
    return scaled


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A profile that is damaged, or is for another mode, is ignored."""
    with contextlib.suppress(OSError, TypeError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile or b""))
        if "sRGB" not in (source.profile.profile_description or ""):
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image
