"""What cameras, phones and scanners put where a person's words belong."""

import re
from collections.abc import Iterable

_NAMES = re.compile(  # of files, which serve for no title either
    r"(DCIM[\\/]\S*|(IMG|DSC|DSCN|DSCF|PXL|PICT|CIMG|IMGP|GOPR|DJI|_DSC|_MG|P)[_-]?\d[\d_-]{3,}(\.\w{3,4})?)"
    r"|.{0,24}DIGITAL (STILL )?CAMERA|[A-Z]+ Digital (Still )?Camera|SONY DSC|SAMSUNG( CSC| CAMERA PICTURES)?"
    r"|Exif_JPEG_\w+"
    r"|<(Digimax|Samsung|VLUU|KENOX)[^>]*>"
)
_MODES = """
applemark rbsh
bsh bst btf btfhdr btfmdn btr burst cof dav default edf edfhdr fbt fbthdr frem frontbhdp fshbty hdr hdrpl mde mde_soft
mon nor oznor oznorcb oznorhr oznormb oznorwo ozedf ptr qrf rbt rhdr rpt sdr sdr_hdrb smart smartcapture _cuva
"""
_PHRASES = (
    "binary comment",
    "hisilicon k3",
    "hisilicon balong",
    "digital camera",
    "scanner",
    "screenshot",
    "user comments",
    "user comment",
    "my caption",
)
_WORDS = frozenset({*_MODES.split(), *_PHRASES})
_SETTINGS = re.compile(  # a program's notes to itself
    r"\{\W\w+\W:.*\}|<\?xml.*|([\w -]+[:=] ?[\w.,() -]*;\s*){3,}.*|charset=\w*|[\W_0]*|[\da-f]{16,}"
    r"|\d+( \d+){7,}|Maker:.*,Lens:.*|oplus_\d+|DVC \d.*"
    r"|(CREATOR: gd-jpeg|Created with (The )?GIMP|Processed with VSCO|Created by AccuSoft).*"
    r"|(File written by Adobe|Software: |LEAD Technologies|Optimized by JPEGmini).*"
    r"|.*[\x00-\x08\x0e-\x1f\ufffd].*",
    re.S,
)


def is_filler(text: str, field: str, camera: Iterable[str] = ()) -> bool:
    """`camera` holds the photo's make and model."""
    text = text.strip("\0 \t\r\n")
    if not text or _NAMES.fullmatch(text):
        return True
    if field != "description":
        return False
    words = text.casefold().split()
    only_camera = set(words) <= {word for name in camera for word in name.casefold().split()}
    return only_camera or " ".join(words) in _WORDS or bool(len(text) < 5000 and _is_settings(text))


def _is_settings(text: str) -> bool:
    """Emoji alone are a person's."""
    return bool(_SETTINGS.fullmatch(text)) and (text.isascii() or "\ufffd" in text or not text.isprintable())
