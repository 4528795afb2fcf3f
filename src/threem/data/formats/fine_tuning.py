"""Two JSON layouts of fine-tuning tools: LLaVA's conversations, and kohya's entries keyed by photo."""

from threem.data.records import Dataset, Row
from threem.data.source import Source, text_of

ANSWERERS = ("gpt", "assistant")


def read_conversations(source: Source) -> Dataset | None:
    """A photo's caption is the first answer."""
    entries = source.json if isinstance(source.json, list) else [source.json]
    if not (entries and isinstance(entries[0], dict) and "conversations" in entries[0]):
        return None
    rows = []
    later = 0
    for entry in entries:
        answers = [text_of(turn["value"]) for turn in entry["conversations"] if turn["from"] in ANSWERERS]
        rows.append(Row(text_of(entry["image"]), answers[0] if answers else ""))
        later += len(answers[1:])
    if later:
        source.notes.append(f"Only the first answer of a conversation is a caption. {later:,} others are not used.")
    return source.dataset("conversations", rows)


def read_keyed(source: Source) -> Dataset | None:
    entries = source.json
    if not (isinstance(entries, dict) and entries and all(isinstance(one, dict) for one in entries.values())):
        return None
    if not any("caption" in entry for entry in entries.values()):
        return None
    rows = [
        Row(image, *(text_of(entry.get(key)) for key in ("caption", "style", "split")))
        for image, entry in entries.items()
    ]
    return source.dataset("keyed", rows)
