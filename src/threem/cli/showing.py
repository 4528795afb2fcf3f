"""`data`, `info` and `cache`: commands that look, and need no PyTorch."""

import json
from argparse import Namespace
from collections import Counter
from operator import attrgetter
from statistics import median

from threem.data import DataOptions, Dataset, read_data
from threem.data.locate import locate_photos, missing_message
from threem.data.records import SPLITS
from threem.errors import first_few
from threem.evaluation.records import LABELS
from threem.features.cache import cache_size, clear_cache, features_folder
from threem.lines.library import FOLDER as LIBRARY_FOLDER
from threem.store.manifest import BUNDLED, Manifest, Provenance
from threem.text.display import aligned, printable
from threem.text.styles import FACTUAL
from threem.writers.sources import find_source

STYLES_SHOWN = 20


def data(args: Namespace) -> None:
    found = read_data(args.data, DataOptions(args.images, dict(args.column), args.style, args.encoding))
    if args.format == "jsonl":
        photos = locate_photos(found, found.rows)
        for row in found.announced().rows:
            path = photos.get(row.image)
            record = {"image": row.image or None, "style": row.style, "caption": row.caption, "split": row.split}
            print(json.dumps(record | {"image_id": row.image_id, "file": path and str(path)}))
        return
    repeats = len(found.rows) - len(set(found.rows))
    counts = Counter(map(attrgetter("style", "split"), found.rows))
    table = _counts(found, counts)
    photos = locate_photos(found, found.rows)  # last, so that it is never held beside the large sets above
    lengths = [row.caption.count(" ") + 1 for row in found.rows]
    facts = [
        ["format", found.format],
        ["captions", f"{len(lengths):,}; {median(lengths):.0f} words at the median, {max(lengths)} at most"],
        ["photos", f"{len(photos):,}"],
        ["styles", f"{len({style for style, _ in counts}):,}"],
        ["splits", "the data's own" if found.own_splits else "made here, by photo: a tenth each for val and test"],
        *([["terms", found.terms]] if found.terms else []),
    ]
    print(aligned(facts), aligned(table), sep="\n\n")
    problems = list(found.notes)
    if missing := [image for image, path in photos.items() if path is None]:
        problems.append(missing_message(found, missing, len(photos)))
    if repeats:
        problems.append(f"{repeats:,} rows repeat an earlier row exactly.")
    print("\nProblems:" if problems else "\nNo problems found.", *(f"- {printable(one)}" for one in problems), sep="\n")


def _counts(found: Dataset, counts: Counter[tuple[str, str]]) -> list[list[str]]:
    styles = sorted({style for style, _ in counts}, key=str.casefold)
    photos = {split: set[str]() for split in SPLITS if any(key[1] == split for key in counts)}
    examples = {}
    for row in reversed(found.rows):
        examples[row.style] = row.caption
        photos[row.split].add(row.image)
    sizes = [len(images) - ("" in images) for images in photos.values()]
    rows = [["", *photos, "first caption"], ["photos", *(f"{size:,}" for size in sizes), ""]]
    for style in styles[:STYLES_SHOWN]:
        rows.append([style, *(f"{counts[style, split]:,}" for split in photos), examples[style][:80]])
    if rest := styles[STYLES_SHOWN:]:
        rows.append([f"and {len(rest)} more", *[""] * len(photos), ""])
    return rows


def info(args: Namespace) -> None:
    source = find_source(args.model)
    manifest = source.manifest
    if manifest is None:
        about = {"model": source.name, "runs through": "transformers", "styles": ", ".join(source.capabilities.styles)}
        about["terms"] = "those on its model card"
        if source.members:
            about["runs through"] = f"an ensemble of {len(source.members)} models"
            about["terms"] = " ".join(dict.fromkeys(term for member in source.members for term in member.terms))
        print(json.dumps(about, indent=1) if args.format == "json" else aligned(list(about.items())))
        return
    if args.format == "json":
        content = manifest.model_dump(mode="json")
        known = {style["name"]: style for style in content["styles"]}
        chosen = manifest.chosen_styles
        content["styles"] = [
            (known.get(name) or known[FACTUAL] | {"name": name, "captions": 0}) | {"chosen": name in chosen}
            for name in manifest.spoken_styles
        ]
        print(json.dumps(content, indent=1, ensure_ascii=False))
        return
    print(aligned([["model", str(source.folder)], *_facts(manifest)]))
    if styles := (manifest.scores or {}).get("styles"):
        keys = [key for key in LABELS if all(figures.get(key) is not None for figures in styles.values())]
        rows = [[LABELS[key], *(f"{round(each[key], 1):,}" for each in styles.values())] for key in keys]
        print("", aligned([["test scores", *styles], *rows]), sep="\n")


def _facts(manifest: Manifest) -> list[list[str]]:
    architecture = manifest.architecture
    facts = [list(row) for row in architecture.describe(manifest.config).items()]
    styles = first_few(manifest.spoken_styles, 1000)
    facts.append(["styles", f"{styles}, and any --voice" if architecture.takes_prompts else styles])
    if manifest.chosen_styles:
        facts.append(["chosen lines", f"{', '.join(manifest.chosen_styles)}: from {LIBRARY_FOLDER / 'lines'}"])
    if manifest.styles_by_default != manifest.style_names:
        facts.append(["by default", ", ".join(manifest.styles_by_default)])
    facts += [["trained on", _provenance(run)] for run in (*manifest.built_on, manifest.trained_on) if run]
    if manifest.interruption:
        facts.append(["unfinished", manifest.interruption])
    decoding = manifest.config.decoding
    search = f"sampling at temperature {decoding.temperature:g}" if decoding.sample else f"beam {decoding.beam}"
    if decoding.candidates:
        search += f" for plain styles, and the best of {decoding.candidates} samples for a described or taught voice"
    facts.append(["decoding", f"{search}, strength {_strengths(manifest)}"])
    terms = manifest.terms or ("those of its training data, which states none",)
    facts += [["" if index else "terms", text] for index, text in enumerate(terms)]
    if architecture.photo_credits:
        facts.append(["photo credits", str(BUNDLED / architecture.photo_credits)])
    return facts


def _strengths(manifest: Manifest) -> str:
    styled = manifest.strengths
    if len(set(styled.values())) > 1:
        return first_few(f"{strength:g} for {name}" for name, strength in styled.items())
    return f"{max(styled.values(), default=1):g}"


def _provenance(run: Provenance) -> str:
    what = f"{run.captions:,} " + (f"captions of {run.photos:,} photos" if run.photos else "sentences alone")
    cider = next((epoch.cider for epoch in run.history if epoch.epoch == run.epoch), None)
    validation = "" if cider is None else f", validation CIDEr-D {cider:.1f}"
    return f"{run.data} ({run.format}): {what}; epoch {run.epoch}{validation}"


def cache(args: Namespace) -> None:
    entries, size = cache_size()
    if args.clear:
        clear_cache()
    print(printable(str(features_folder())))
    print(f"{'Deleted ' if args.clear else ''}{entries:,} entries, {size / 1e6:,.1f} MB")
