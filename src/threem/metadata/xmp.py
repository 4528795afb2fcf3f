"""An XMP packet: what it says, and the same packet with captions merged in."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import exiv2

from threem.errors import MetadataError

NAMESPACE = "urn:threem:xmp:1/"  # a packet that has it was tagged by threem
TEXT_KEYS = {"title": "Xmp.dc.title", "description": "Xmp.dc.description", "alt": "Xmp.iptc.AltTextAccessibility"}
SUBJECT = "Xmp.dc.subject"
TAGS_LIST = "Xmp.digiKam.TagsList"  # Immich reads this, and never dc:subject
HIERARCHY = "Xmp.lr.hierarchicalSubject"
_STRUCTURE = ("{http://www.w3.org/1999/02/22-rdf-syntax-ns#}", "{adobe:ns:meta/}", "{http://www.w3.org/XML/1998/")
_ABOUT = re.compile(r"""<rdf:Description[^>]*?\s(?:rdf:)?about=("[^"<]+"|'[^'<]+')""")
# What cameras put where a description belongs.
_BOILERPLATE = re.compile(
    r"(OLYMPUS|MINOLTA|KONICA MINOLTA|SANYO) DIGITAL CAMERA|SONY DSC|SAMSUNG (CSC|CAMERA PICTURES)"
    r"|DCIM[\\/]\d{3}\w+([\\/]\S+)?|Exif_JPEG_\w+|dav|cof"
)

exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
exiv2.XmpProperties.registerNs(NAMESPACE, "threem")


@dataclass(frozen=True)
class Tags:
    texts: dict[str, str] = field(default_factory=dict)  # by the names of TEXT_KEYS; none is empty
    keywords: tuple[str, ...] = ()
    tag_paths: tuple[str, ...] = ()  # nested keywords, such as Places/Italy

    def over(self, other: "Tags") -> "Tags":
        """Its own texts, the other's where it has none, and the keywords of both."""
        keywords = _joined(self.keywords, other.keywords)
        return Tags(other.texts | self.texts, keywords, _joined(self.tag_paths, other.tag_paths))


def parse(packet: str) -> Any:
    """As Exiv2's `XmpData`. Not through its sidecar class, which rewrites dates by way of Exif."""
    if "<!DOCTYPE" in packet:
        raise MetadataError("it declares a DOCTYPE, which XMP does not allow")
    holder = exiv2.ImageFactory.create(exiv2.ImageType.png)
    try:
        holder.setXmpPacket(packet.strip("\ufeff\0 \t\r\n"))
    except (exiv2.Exiv2Error, TypeError) as error:
        raise MetadataError("it is not valid XMP") from error
    return holder.xmpData()


def tags_in(data: Any) -> Tags:
    texts = {name: text for name, key in TEXT_KEYS.items() if (text := written_text(values(data, key)))}
    hierarchy = [path.replace("|", "/") for path in values(data, HIERARCHY)]
    keywords = tuple(values(data, SUBJECT))
    return Tags(texts, keywords, tuple(values(data, TAGS_LIST) or hierarchy or keywords))


def values(data: Any, key: str) -> list[str]:
    """Of a text, an array, or every language of a language alternative."""
    found = [datum.value() for datum in data if datum.key() == key]
    if found and isinstance(found[0], exiv2.LangAltValue):
        return list(dict(found[0]).values())
    if found and isinstance(found[0], exiv2.XmpArrayValue):
        return list(found[0])
    return [value.toString() for value in found]


def written_text(candidates: Iterable[str]) -> str:
    """The first that a person wrote."""
    texts = (text.strip("\0 \t\r\n") for text in candidates)
    return next((text for text in texts if text and not _BOILERPLATE.fullmatch(text)), "")


def split_keywords(text: str) -> tuple[str, ...]:
    """From a list with commas. A / or a | would nest one keyword in another."""
    return tuple(filter(None, (re.sub(r"\s*[/|]\s*", " ", keyword).strip() for keyword in text.split(","))))


def merged(packet: str, new: Tags, overwrite: bool) -> str:
    """It raises rather than lose anything that the packet holds."""
    data = parse(packet)
    old = tags_in(data)
    replaced: list[str] = []
    for name, text in new.texts.items():
        if overwrite or name not in old.texts:
            replaced += _set_text(data, TEXT_KEYS[name], text)
    both = old.over(new)
    _add(data, SUBJECT, both.keywords, exiv2.TypeId.xmpBag)
    _add(data, TAGS_LIST, both.tag_paths, exiv2.TypeId.xmpSeq)
    if values(data, HIERARCHY):  # where it exists, darktable and Lightroom go by it
        added = [path.replace("/", "|") for path in both.tag_paths if path not in old.tag_paths]
        _add(data, HIERARCHY, added, exiv2.TypeId.xmpBag)
    data["Xmp.threem.Tagged"] = "True"
    flags = exiv2.XmpParser.XmpFormatFlags.useCompactFormat
    failed, result = exiv2.XmpParser.encode(data, flags, 1)
    if failed:
        raise MetadataError("Exiv2 cannot write its XMP back")
    if about := _ABOUT.search(packet):  # Exiv2 empties it
        result = result.replace('rdf:about=""', f"rdf:about={about[1]}", 1)
    if lost := [name for name, value in _leaves(packet) - _leaves(result) if value not in map(str.strip, replaced)]:
        raise MetadataError(f"writing it back would lose its {lost[0].rpartition('}')[2] or 'structure'}")
    return str(result)


def _set_text(data: Any, key: str, text: str) -> list[str]:
    """Set the default language and any that repeats it, and give the text that went. Translations stay."""
    found = [datum.value() for datum in data if datum.key() == key]
    languages = dict(found[0]) if found and isinstance(found[0], exiv2.LangAltValue) else {}
    before = [languages.get("x-default", "")] if languages else values(data, key)
    repeats = {language: text for language, old in languages.items() if old in before}
    data[key] = exiv2.LangAltValue(languages | repeats | {"x-default": text})
    return before


def _add(data: Any, key: str, items: Iterable[str], kind: Any) -> None:
    old = values(data, key)
    if new := _joined(old, items)[len(old) :]:
        data[key] = exiv2.XmpArrayValue([*old, *new], kind)


def _joined(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    """All of the first, and what the second adds in any letter case."""
    joined = list(first)
    for item in second:
        if item.casefold() not in map(str.casefold, joined):
            joined.append(item)
    return tuple(joined)


def _leaves(packet: str) -> Counter[tuple[str, str]]:
    """Every value with its property's name, by a parser other than Exiv2's. Attributes and elements count alike."""
    leaves = Counter[tuple[str, str]]()
    if not (text := packet.strip("\ufeff\0 \t\r\n")):
        return leaves
    try:
        stack = [(ElementTree.fromstring(text), "")]
    except ElementTree.ParseError as error:
        raise MetadataError("it is not valid XMP") from error
    while stack:
        element, name = stack.pop()
        name = name if element.tag.startswith(_STRUCTURE) else element.tag
        found = [(name, element.text or "")]
        for key, value in element.attrib.items():
            if key.endswith(("#}resource", "#}value", "#}nodeID")):
                found.append((name, value))
            elif key.startswith("{") and not key.startswith(_STRUCTURE):
                found.append((key, value))
        leaves.update((key, value.strip()) for key, value in found if value.strip())
        stack += [(child, name) for child in element]
    return leaves
