"""One file for each format, and one line for it below. A reader gives None for what is not its format."""

from collections.abc import Callable

from threem.data.formats import (
    coco,
    fine_tuning,
    flickr8k,
    flickrstyle,
    imagefolder,
    karpathy,
    personality,
    plain,
    sidecars,
    table,
)
from threem.data.records import Dataset
from threem.data.source import Source

Reader = Callable[[Source], Dataset | None]

FOLDER_READERS: tuple[Reader, ...] = (
    flickrstyle.read_folder,
    personality.read_folder,
    imagefolder.read_folder,
    flickr8k.read_folder,
    sidecars.read_folder,
)
FILE_READERS: tuple[Reader, ...] = (
    flickrstyle.read_file,
    table.read_workbook,
    coco.read_file,
    karpathy.read_file,
    personality.read_file,
    fine_tuning.read_conversations,
    fine_tuning.read_keyed,
    table.read_json,
    flickr8k.read_file,
    table.read_delimited,
    plain.read_file,
)
