"""The one photo loader: a path, bytes or a PIL image in, an upright 8-bit RGB image out."""

import hashlib
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from threem.errors import PhotoError
from threem.files import StrPath

Photo = StrPath | bytes | Image.Image
PHOTO_TYPES = (str, os.PathLike, bytes, Image.Image)

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
PHOTO_NAME = rf"(?i:\w\.(?:{'|'.join(sorted(suffix[1:] for suffix in SUFFIXES))})\b)"  # a pattern: the end of one
# Only these decoders see a user's bytes; Pillow would hand an EPS file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF")
MAX_PIXELS = 175_000_000
# No encoder looks at more than this many pixels a side, so a large photo is decoded at reduced size.
WORKING_SIDE = 1024
LOADER_VERSION = 1  # part of every cache key: raise it when the same bytes would give other pixels
_QUIET = threading.RLock()  # the filters of warnings are the whole process's, so threads would restore each other's

pillow_heif.register_heif_opener()


def is_photo_name(name: str) -> bool:
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in SUFFIXES


def photos_under(folder: Path) -> Iterator[Path]:
    """The photos of a folder and its subfolders, in name order, without hidden files and archive litter."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back to a folder that was read already
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield from (Path(parent, name) for name in sorted(names) if is_photo_name(name))


def photo_name(photo: Photo) -> str | None:
    return None if isinstance(photo, bytes | Image.Image) else os.fspath(photo)


def photo_digest(photo: Photo) -> str:
    """A hash of the photo's content, whatever its name."""
    if isinstance(photo, Image.Image):
        image = load_photo(photo)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
    if isinstance(photo, bytes):
        return hashlib.sha256(photo).hexdigest()
    try:
        with open(photo, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _unreadable(photo, error) from error


def load_photo(photo: Photo) -> Image.Image:
    with _opened(photo, MAX_PIXELS) as image:
        if image is not photo:
            image.draft(None, (WORKING_SIDE, WORKING_SIDE))
        return _as_rgb(image)


def check_photo(photo: Photo, pixels: int) -> None:
    """Refuse, from its header alone, what is no photo or has too many pixels."""
    with _opened(photo, pixels):
        pass


@contextmanager
def _opened(photo: Photo, pixels: int) -> Iterator[Image.Image]:
    try:
        with _QUIET, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF blocks, and Pillow's own notice of large images
            if isinstance(photo, Image.Image):
                yield photo
                return
            with Image.open(io.BytesIO(photo) if isinstance(photo, bytes) else photo, formats=FORMATS) as image:
                if image.width * image.height > pixels:
                    raise ValueError(f"{image.width}x{image.height} is over the limit of {pixels:,} pixels")
                yield image
    except Exception as error:  # a damaged file gets nearly any error out of one decoder or another
        raise _unreadable(photo, error) from error


def square_pixels(image: Image.Image, side: int, resample: Image.Resampling) -> np.ndarray:
    """(3, side, side) in 0..1. The photo is squashed, not cropped, so nothing at its edges is lost."""
    return np.asarray(image.resize((side, side), resample), dtype=np.float32).transpose(2, 0, 1) / 255


def _as_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)  # decodes in full, so a truncated file fails here
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    factor = min(image.size) // WORKING_SIDE
    return image.reduce(factor) if factor > 1 else image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    top = float(values.max())
    if image.mode.startswith("I;16"):
        white = 65535.0
    else:  # 32-bit modes do not say what white is
        white = next((level for level in (1.0, 255.0, 65535.0) if top <= level), top)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))


def _unreadable(photo: Photo, error: Exception) -> PhotoError:
    if isinstance(error, UnidentifiedImageError):
        reason = "it is empty, or not a photo in a known format"
    elif isinstance(error, Image.DecompressionBombError):
        reason = f"{str(error).partition(' exceeds')[0].lower()} is over the limit of {MAX_PIXELS:,} pixels"
    else:
        reason = getattr(error, "strerror", None) or str(error)
    return PhotoError(f"Cannot read {photo_name(photo) or 'the photo'}: {reason}.")
