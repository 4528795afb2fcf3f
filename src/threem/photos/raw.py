"""Camera RAW files, through rawpy. They are only ever read."""

import io
import os

from PIL import ExifTags, Image

from threem.extras import require_extra
from threem.files import StrPath
from threem.photos.pixels import WORKING_SIDE, as_rgb

_LIBRAW_READS = """
3fr ari arq arw bay cap cr2 cr3 crw dcr dcs dng drf erf fff iiq k25 kdc mdc mef mos mrw nef nrw orf ori pef ptx pxn raf
raw rw2 rwl sr2 srf srw sti x3f
"""
RAW_SUFFIXES = frozenset(f".{suffix}" for suffix in _LIBRAW_READS.split())
MIN_PREVIEW_SIDE = 480
EXIF_ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # by LibRaw's `flip`


def is_raw_name(name: StrPath) -> bool:
    return os.path.splitext(name)[1].lower() in RAW_SUFFIXES


def load_raw(path: StrPath, max_pixels: int) -> Image.Image:
    """The camera's own preview if it is large enough, and else the sensor's data, developed at half size."""
    require_extra("library", "A RAW file", "rawpy")
    import rawpy

    try:
        with open(path, "rb") as file, rawpy.imread(file) as raw:
            if raw.sizes.width * raw.sizes.height > max_pixels:
                raise OverflowError(f"{raw.sizes.width}x{raw.sizes.height} is over the limit of {max_pixels:,} pixels")
            try:
                thumbnail = raw.extract_thumb()
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                thumbnail = None
            if thumbnail and thumbnail.format == rawpy.ThumbFormat.JPEG:
                preview = Image.open(io.BytesIO(thumbnail.data), formats=["JPEG"])
                if min(preview.size) >= MIN_PREVIEW_SIDE:
                    preview.draft(None, (WORKING_SIDE, WORKING_SIDE))
                    preview.getexif()[ExifTags.Base.Orientation] = EXIF_ORIENTATIONS.get(raw.sizes.flip, 1)
                    return as_rgb(preview)
            return as_rgb(Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True)))
    except rawpy.LibRawError as error:
        raise ValueError("it is damaged, or from a camera that LibRaw does not know") from error
