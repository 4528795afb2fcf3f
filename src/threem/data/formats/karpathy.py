"""Karpathy's split files, and two that look like them: SentiCap, and the 3M authors' own."""

import posixpath

from threem.data.records import Dataset, Row
from threem.data.source import Source, text_of

SENTIMENTS = {1: "positive", 0: "negative"}
SENTICAP_TERMS = "SentiCap (Mathews et al. 2016): no licence stated; treat as research use only."


def read_file(source: Source) -> Dataset | None:
    images = source.json.get("images") if isinstance(source.json, dict) else None
    if not (isinstance(images, list) and images and isinstance(images[0], dict) and "sentences" in images[0]):
        return None
    rows = []
    senticap = False
    for entry in images:
        hashed = text_of(entry.get("image_hash"))
        name = text_of(entry.get("filename")) or (f"{hashed}.jpg" if hashed else entry["filename"])
        image = posixpath.join(text_of(entry.get("filepath")), name)
        image_id = entry.get("cocoid", hashed or None)  # never `imgid`, which only counts the file's entries
        if not isinstance(entry["sentences"], list):
            raise source.error(f"the sentences of {name} are not a list.")
        for sentence in entry["sentences"]:
            style = text_of(entry.get("personality"))
            if isinstance(sentence, dict):
                if "sentiment" in sentence:
                    style = SENTIMENTS[int(sentence["sentiment"])]
                    senticap = True
                sentence = sentence["raw"] if "raw" in sentence else " ".join(sentence["tokens"])
            rows.append(Row(image, text_of(sentence), style, text_of(entry.get("split")), image_id))
    if senticap:
        return source.dataset("SentiCap", rows, terms=SENTICAP_TERMS, photos_apart=True)
    return source.dataset("Karpathy", rows)
