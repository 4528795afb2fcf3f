"""The one photo loader: a path, bytes or a PIL image in, an upright 8-bit RGB image out."""

import hashlib
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from threem.errors import PhotoError
from threem.files import StrPath
from threem.photos.deep_colour import with_full_range
from threem.photos.pixels import WORKING_SIDE, as_rgb
from threem.photos.raw import is_raw_name, load_raw
from threem.photos.repair import JPEG, repairs

T = TypeVar("T")
Photo = StrPath | bytes | Image.Image
PHOTO_TYPES = (str, os.PathLike, bytes, Image.Image)

# Only these decoders see a user's bytes; Pillow would hand an EPS file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF")
MAX_PIXELS = 175_000_000
MAX_JPEG_PIXELS = 260_000_000  # it is decoded at an eighth of its size, and phones save 200 million
MOST_REPAIRED = 2**28  # bytes
LOADER_VERSION = 2  # part of every cache key: raise it when the same bytes would give other pixels
_QUIET = threading.RLock()  # the filters of warnings are the whole process's, so threads would restore each other's

pillow_heif.register_heif_opener()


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
    with _reading(photo):
        if isinstance(photo, Image.Image):
            return as_rgb(photo)
        if not isinstance(photo, bytes) and is_raw_name(photo):
            return load_raw(photo, MAX_PIXELS)
        return _read(photo, None, _decoded)


def check_photo(photo: bytes, pixels: int) -> None:
    """Refuse, from its header alone, what is no photo or has too many pixels."""
    with _reading(photo):
        _read(photo, pixels, lambda image: image.size)


@contextmanager
def _reading(photo: Photo) -> Iterator[None]:
    try:
        with _QUIET, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF blocks, and Pillow's own notice of large images
            yield
    except Exception as error:  # a damaged file gets nearly any error out of one decoder or another
        raise _unreadable(photo, error) from error


def _read(photo: StrPath | bytes, limit: int | None, use: Callable[[Image.Image], T]) -> T:
    """Pillow gets an open file. Given a name, it maps a TIFF into memory, and scrambles one that is turned."""
    with io.BytesIO(photo) if isinstance(photo, bytes) else open(photo, "rb") as file:
        try:
            return use(_opened(file, limit))
        except (OSError, ValueError, SyntaxError):
            file.seek(0)
            with suppress(OSError, ValueError, SyntaxError):
                found = [use(_opened(io.BytesIO(one), limit)) for one in repairs(file.read(MOST_REPAIRED))]
                if found and found[0] == found[-1]:
                    return found[0]
            raise


def _opened(file: BinaryIO, limit: int | None) -> Image.Image:
    try:
        image: Image.Image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError as error:  # Pillow's own limit, which a JPEG may pass
        file.seek(0)
        if file.read(len(JPEG)) != JPEG:
            size = str(error).partition(" exceeds")[0].lower()
            raise OverflowError(f"{size} is over the limit of {limit or MAX_PIXELS:,} pixels") from None
        file.seek(0)
        image = JpegImageFile(file)
    limit = limit or (MAX_JPEG_PIXELS if isinstance(image, JpegImageFile) else MAX_PIXELS)
    if image.width * image.height > limit:
        raise OverflowError(f"{image.width}x{image.height} is over the limit of {limit:,} pixels")
    return image


def _decoded(image: Image.Image) -> Image.Image:
    image.draft(None, (WORKING_SIDE, WORKING_SIDE))
    return as_rgb(with_full_range(image))


def square_pixels(image: Image.Image, side: int, resample: Image.Resampling) -> np.ndarray:
    """(3, side, side) in 0..1. The photo is squashed, not cropped, so nothing at its edges is lost."""
    return np.asarray(image.resize((side, side), resample), dtype=np.float32).transpose(2, 0, 1) / 255


def _unreadable(photo: Photo, error: Exception) -> PhotoError:
    if str(photo_name(photo)).lower().endswith(".svg"):
        reason = "it is an SVG drawing, and not a photo"
    elif isinstance(error, UnidentifiedImageError):
        reason = "it is empty, or not a photo in a known format"
    else:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    return PhotoError(f"Cannot read {photo_name(photo) or 'the photo'}: {reason}.")
