"""Writing a model's values into a packet, and taking them out again. The packet itself records which they are."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError

from threem.errors import MetadataError
from threem.metadata.filler import is_filler
from threem.metadata.keywords import (
    HIERARCHY,
    LISTS,
    SUBJECT,
    TAGS_LIST,
    all_levels,
    missing_from_tags_list,
    nested_levels,
    new_among,
    split_keywords,
)
from threem.metadata.xmp import DEFAULT_LANGUAGE, Packet, xml_text

TEXT_KEYS = {"title": "dc:title", "description": "dc:description", "alt": "Iptc4xmpCore:AltTextAccessibility"}
KEYWORDS = "keywords"
FIELDS = (*TEXT_KEYS, KEYWORDS)
IMAGE_DESCRIPTION = "tiff:ImageDescription"  # Immich prefers it, or Exif's field of that name, to dc:description
OTHER_DESCRIPTIONS = (IMAGE_DESCRIPTION, "exif:UserComment")
MARK = "threem:Tagged"
RECORD = "threem:Record"


TextKey = Annotated[str, Field(pattern=f"^({'|'.join([*TEXT_KEYS.values(), IMAGE_DESCRIPTION])})$")]
ListKey = Annotated[str, Field(pattern=f"^({'|'.join(LISTS)})$")]


class Text(BaseModel):
    wrote: str
    before: dict[str, str | None]  # by each language that it was written in; None where there was nothing


class Carried(BaseModel):
    """A person's keywords, copied into a list that would otherwise hide them."""

    keywords: list[str] = Field(default_factory=list)
    before: list[str]  # what the list held


class Record(BaseModel):
    """It is kept as JSON in one property, which the managers leave as it is."""

    texts: dict[TextKey, Text] = Field(default_factory=dict)  # by property
    keywords: list[str] = Field(default_factory=list)  # the model's. One that the packet lacks, a person has removed
    carried: dict[ListKey, Carried] = Field(default_factory=dict)  # by list
    created: str | None = None  # the digest of the packet that threem started with, if there was none before
    earlier: bool = False  # it was first tagged by a threem that kept no record

    @classmethod
    def of(cls, packet: Packet) -> Self:
        try:
            return (
                cls.model_validate_json(packet.values(RECORD)[0])
                if packet.values(RECORD)
                else cls(earlier=packet.has(MARK))
            )
        except ValidationError:
            raise MetadataError("its record of what threem wrote is damaged") from None

    def save(self, packet: Packet) -> None:
        packet.add(MARK, ["True"])
        packet.add(RECORD, [self.model_dump_json(exclude_defaults=True)])

    def stands(self, packet: Packet, key: str) -> bool:
        """Whether threem wrote this text, and nobody has changed it since."""
        text = self.texts.get(key)
        return text is not None and all(packet.languages(key).get(language) == text.wrote for language in text.before)

    def standing_keywords(self, packet: Packet) -> list[str]:
        """One that a person has filed under another is theirs now."""
        return new_among([one for one in self.keywords if one in packet.values(SUBJECT)], nested_levels(packet))


def models_values(packet: Packet) -> dict[str, str]:
    """By field, what threem wrote and nobody has changed since."""
    record = Record.of(packet)
    values = {field: record.texts[key].wrote for field, key in TEXT_KEYS.items() if record.stands(packet, key)}
    return values | ({KEYWORDS: ", ".join(keywords)} if (keywords := record.standing_keywords(packet)) else {})


def persons_fields(packet: Packet, camera: Iterable[str]) -> set[str]:
    """The texts that a person wrote, changed or removed, and the keywords if they removed all of the model's."""
    record = Record.of(packet)
    fields = set()
    for field, key in [*TEXT_KEYS.items(), *(("description", key) for key in OTHER_DESCRIPTIONS)]:
        written = any(not is_filler(text, field, camera) for text in packet.values(key))
        if (written or key in record.texts) and not record.stands(packet, key):
            fields.add(field)
    if record.keywords and not record.standing_keywords(packet):
        fields.add(KEYWORDS)
    return fields


def write_values(
    packet: Packet,
    values: Mapping[str, str],
    *,
    is_new: bool = False,
    older_keywords: Iterable[str] = (),
    flat_only: bool = False,
    hide_image_description: bool = False,
) -> None:
    """Set these fields. Keywords take the place of the model's earlier ones, and are added to a person's.

    `older_keywords` are a person's from IPTC and Exif, which XMP's would hide.
    With `flat_only`, keywords go into dc:subject alone.
    """
    record = Record.of(packet)
    if is_new:
        bare = Packet(bytes(packet))
        undo_values(bare)
        record.created = bare.digest()
    for field in (field for field in TEXT_KEYS if field in values):
        _write_text(packet, record, TEXT_KEYS[field], values[field])
    if "description" in values and (hide_image_description or packet.has(IMAGE_DESCRIPTION)):
        _write_text(packet, record, IMAGE_DESCRIPTION, values["description"])
    elif record.stands(packet, IMAGE_DESCRIPTION) and not record.stands(packet, TEXT_KEYS["description"]):
        _write_text(packet, record, IMAGE_DESCRIPTION, "".join(packet.values(TEXT_KEYS["description"])[:1]))
    if KEYWORDS in values:
        _write_keywords(packet, record, split_keywords(values[KEYWORDS]), older_keywords, flat_only)
    record.save(packet)


def undo_values(packet: Packet) -> bool:
    """Remove what threem wrote and nobody has changed, and put back what it replaced. True if that leaves no packet."""
    record = Record.of(packet)
    for key, text in record.texts.items():
        if record.stands(packet, key):
            for language, before in text.before.items():
                packet.set_language(key, language, before)
    ours = record.standing_keywords(packet)
    for key in LISTS:
        packet.discard(key, ours)
    for key, carried in record.carried.items():
        if set(packet.values(key)) <= {*carried.keywords, *carried.before}:  # one that was added since would hide them
            packet.discard(key, carried.keywords)
    packet.remove(RECORD)
    if not record.earlier:
        packet.remove(MARK)
    return record.created == packet.digest()


def _write_text(packet: Packet, record: Record, key: str, text: str) -> None:
    """It sets the default language, and any that repeats it. Translations stay."""
    if record.stands(packet, key):
        before = record.texts[key].before
    else:
        languages = packet.languages(key)
        default = languages.get(DEFAULT_LANGUAGE)
        before = {language: old for language, old in languages.items() if old == default} | {DEFAULT_LANGUAGE: default}
    record.texts[key] = Text(wrote=xml_text(text), before=before)
    for language in before:
        packet.set_language(key, language, text)


def _write_keywords(packet: Packet, record: Record, keywords: list[str], older: Iterable[str], flat_only: bool) -> None:
    standing = record.standing_keywords(packet)
    used = [packet.values(key) for key in (SUBJECT, TAGS_LIST) if key == SUBJECT or packet.has(key)]
    removed = [keyword for keyword in record.keywords if not all(keyword in keywords for keywords in used)]
    had_hierarchy = packet.has(HIERARCHY)
    for key in LISTS:
        packet.discard(key, standing)
    lists = [SUBJECT] if flat_only else [SUBJECT, TAGS_LIST, *([HIERARCHY] if had_hierarchy else [])]
    _carry(packet, record, SUBJECT, new_among(older, all_levels(packet)))
    if TAGS_LIST in lists:
        _carry(packet, record, TAGS_LIST, missing_from_tags_list(packet))
    new = new_among(keywords, [*all_levels(packet), *removed])
    for key in lists:
        packet.add(key, new)
    record.keywords = [*removed, *new]


def _carry(packet: Packet, record: Record, key: str, keywords: list[str]) -> None:
    if keywords:
        record.carried.setdefault(key, Carried(before=packet.values(key))).keywords += keywords
        packet.add(key, keywords)
