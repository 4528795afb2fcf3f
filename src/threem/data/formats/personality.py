"""PERSONALITY-CAPTIONS in ParlAI's layout."""

import sys
from typing import Any

from threem.data.records import SPLIT_NAMES, Dataset, whole_row
from threem.data.source import Source, files_named, text_of

TERMS = "PERSONALITY-CAPTIONS (Shuster et al. 2019): its own terms, and those of its YFCC100M photos."
NOT_CAPTIONS = ("[DISCONNECT]", "[TIMEOUT]", "[RETURNED]")
TRAIT_NAMES = {"Earnest": "Earnest (Enthusiastic)"}
NOT_A_TRAIT = "Crude"
# Many of the traits are rude by design, so the commonest will not do as a model's default styles.
POLITE = (
    "Adventurous",
    "Appreciative (Grateful)",
    "Cheerful",
    "Curious",
    "Dramatic",
    "Peaceful",
    "Playful",
    "Romantic",
)
ABOUT: dict[str, Any] = {"terms": TERMS, "default_styles": POLITE, "photos_apart": True}


def read_folder(source: Source) -> Dataset | None:
    names = ("train.json", "val.json", "valid.json", "test.json")
    files = sorted(files_named(source.path, names, depth=1), key=lambda file: names.index(file.name.lower()))
    rows = [row for file in files if (part := read_file(source.open(file))) for row in part.rows]
    return source.dataset("PERSONALITY-CAPTIONS", rows, **ABOUT) if rows else None


def read_file(source: Source) -> Dataset | None:
    records = source.json
    first = records[0] if isinstance(records, list) and records else None
    if not (isinstance(first, dict) and {"image_hash", "personality", "comment"} <= first.keys()):
        return None
    split = SPLIT_NAMES.get(source.path.stem.lower(), "")
    rows = []
    dropped = 0
    for record in records:
        image = text_of(record["image_hash"])
        trait = sys.intern(text_of(record["personality"]))
        style = TRAIT_NAMES.get(trait, trait)
        # `candidates` and `500_candidates` are options for retrieval, not references.
        for comment in map(text_of, [record["comment"], *(record.get("additional_comments") or [])]):
            if comment.strip() in NOT_CAPTIONS:
                dropped += 1
            else:
                rows.append(whole_row((f"{image}.jpg", comment, style, split, image)))
    if dropped:
        source.notes.append(f"Dropped {dropped:,} rows of {source.path.name} that read {', '.join(NOT_CAPTIONS)}.")
    kept = [row for row in rows if row.style != NOT_A_TRAIT]
    if len(kept) < len(rows):
        count = len(rows) - len(kept)
        source.notes.append(
            f"Dropped {count:,} rows of {source.path.name}: {NOT_A_TRAIT} is not one of the 215 traits."
        )
    return source.dataset("PERSONALITY-CAPTIONS", kept, **ABOUT)
