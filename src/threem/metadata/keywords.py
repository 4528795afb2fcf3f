"""XMP's three lists of keywords. Each manager goes by one of them, so a keyword must be in all."""

import re
from collections.abc import Iterable

from threem.metadata.xmp import Packet, xml_text

SUBJECT = "dc:subject"  # flat
TAGS_LIST = "digiKam:TagsList"  # levels joined by /. digiKam and Immich prefer it, and Immich never reads dc:subject
HIERARCHY = "lr:hierarchicalSubject"  # levels joined by |. Where it exists, darktable and Lightroom go by it
LISTS = (SUBJECT, TAGS_LIST, HIERARCHY)


def split_keywords(text: str) -> list[str]:
    """From a list with commas. A / or a | would nest one keyword in another."""
    keywords = (xml_text(re.sub(r"\s*[/|]\s*", " ", keyword)) for keyword in text.split(","))
    return new_among(filter(None, keywords), ())


def new_among(keywords: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each that is not known in any letter case, once."""
    seen = {keyword.casefold() for keyword in known}
    new = []
    for keyword in keywords:
        if keyword.casefold() not in seen:
            seen.add(keyword.casefold())
            new.append(keyword)
    return new


def all_levels(packet: Packet) -> list[str]:
    """Every keyword that it has, in any list and at any depth."""
    return [*packet.values(SUBJECT), *_levels(_paths(packet))]


def nested_levels(packet: Packet) -> list[str]:
    return _levels(path for path in _paths(packet) if len(path) > 1)


def missing_from_tags_list(packet: Packet) -> list[str]:
    """What Immich would not see once there is a TagsList. There, a slash inside a level becomes a bar."""
    paths = [path.split("|") for path in packet.values(HIERARCHY)]
    paths += [[keyword] for keyword in new_among(packet.values(SUBJECT), _levels(_paths(packet)))]
    wanted = ("/".join(level.replace("/", "|") for level in path) for path in paths)
    return new_among(wanted, packet.values(TAGS_LIST))


def _paths(packet: Packet) -> list[list[str]]:
    of_digikam = [[level.replace("|", "/") for level in path.split("/")] for path in packet.values(TAGS_LIST)]
    return of_digikam + [path.split("|") for path in packet.values(HIERARCHY)]


def _levels(paths: Iterable[list[str]]) -> list[str]:
    return [level for path in paths for level in path]
