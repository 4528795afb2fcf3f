"""An XMP packet, edited as XML, so that whatever is not touched stays as its writer left it."""

import copy
import hashlib
import re
from collections.abc import Iterable, Iterator

from lxml import etree

from threem.errors import MetadataError

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "dcterms": "http://purl.org/dc/terms/",
    "threem": "urn:threem:xmp:1/",
}
DEFAULT_LANGUAGE = "x-default"
# The properties that threem writes as arrays. Any other is a plain text.
ARRAYS = {
    **dict.fromkeys(("dc:title", "dc:description", "dc:rights", "tiff:ImageDescription", "exif:UserComment"), "Alt"),
    "Iptc4xmpCore:AltTextAccessibility": "Alt",
    **dict.fromkeys(("dc:subject", "lr:hierarchicalSubject", "photoshop:SupplementalCategories"), "Bag"),
    **dict.fromkeys(("dc:creator", "digiKam:TagsList"), "Seq"),
}
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_OPENING = re.compile(rb"(\xef\xbb\xbf)?(<\?xml\s.*?\?>\s*)?", re.S)

Element = etree._Element


def qualified(key: str) -> str:
    """`dc:title` as lxml names it, which is by its namespace and whatever its prefix."""
    prefix, _, name = key.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{name}"


class Packet:
    """A property is named as in `dc:title`. It may be an attribute or an element, of any top-level description."""

    def __init__(self, content: bytes = b"") -> None:
        content = content.strip(b"\0 \t\r\n")
        opening = _OPENING.match(content)
        assert opening, "all of it is optional"
        self._opening = opening[0]
        if b"<!DOCTYPE" in content:
            raise MetadataError("it declares a DOCTYPE, which XMP does not allow")
        try:
            root = etree.fromstring(content[opening.end() :] or EMPTY, etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError as error:
            raise MetadataError("it is not valid XMP in UTF-8") from error
        rdf = next(root.iter(qualified("rdf:RDF")), None)
        if rdf is None:
            raise MetadataError("it is not XMP")
        self._rdf = rdf

    def __bytes__(self) -> bytes:
        return self._opening + etree.tostring(self._rdf.getroottree(), encoding="unicode").encode() + b"\n"

    def has(self, key: str) -> bool:
        return qualified(key) in self.properties()

    def properties(self) -> set[str]:
        """As `qualified` names them."""
        names = {
            str(name)
            for one in self._rdf.iterchildren("*")
            for name in (*one.attrib, *(x.tag for x in one.iterchildren("*")))
        }
        return {name for name in names if name.startswith("{") and name not in (qualified("rdf:about"), _LANGUAGE)}

    def values(self, key: str) -> list[str]:
        """Of a text, an array, or every language of a language alternative."""
        return [text for _, text in self._items(key) if text]

    def languages(self, key: str) -> dict[str, str]:
        return dict(reversed(list(self._items(key))))

    def set_language(self, key: str, language: str, text: str | None) -> None:
        """None removes it. The other languages stay."""
        array = self._array(key)
        for item in [one for one in array.iterchildren("*") if one.get(_LANGUAGE, DEFAULT_LANGUAGE) == language]:
            array.remove(item)
        if text is not None:
            item = etree.SubElement(array, qualified("rdf:li"), {_LANGUAGE: language})
            item.text = xml_text(text)
            if language == DEFAULT_LANGUAGE:  # which XMP wants first
                array.insert(0, item)
        if not len(array):
            self.remove(key)

    def add(self, key: str, values: Iterable[str]) -> None:
        """Append to an array, or else set the property to the first value."""
        for value in values:
            if ARRAYS.get(key) == "Alt":
                return self.set_language(key, DEFAULT_LANGUAGE, value)
            if key not in ARRAYS:
                self.remove(key)
                self._new(key).text = xml_text(value)
                return None
            etree.SubElement(self._array(key), qualified("rdf:li")).text = xml_text(value)
        return None

    def discard(self, key: str, values: Iterable[str]) -> None:
        """From an array, which goes too if that empties it."""
        if unwanted := set(values) & set(self.values(key)):
            array = self._array(key)
            for item in [one for one in array.iterchildren("*") if _text_of(one) in unwanted]:
                array.remove(item)
            if not len(array):
                self.remove(key)

    def remove(self, key: str) -> None:
        for description in self._rdf.iterchildren("*"):
            description.attrib.pop(qualified(key), None)
            for element in description.findall(qualified(key)):
                description.remove(element)

    def fill_from(self, other: "Packet", namespaces: Iterable[str] | None = None) -> None:
        """Copy each property that it lacks, whole. With `namespaces`, only those under these prefixes."""
        starts = ("{",) if namespaces is None else tuple(qualified(f"{prefix}:") for prefix in namespaces)
        wanted = {name for name in other.properties() - self.properties() if name.startswith(starts)}
        for description in other._rdf.iterchildren("*"):
            twin = etree.Element(
                qualified("rdf:Description"), {qualified("rdf:about"): self._about()}, description.nsmap
            )
            twin.attrib.update({name: value for name, value in description.items() if name in wanted})
            twin.extend(copy.deepcopy(one) for one in description.iterchildren("*") if one.tag in wanted)
            if len(twin) or len(twin.attrib) > 1:
                self._rdf.append(twin)

    def digest(self) -> str:
        """Of every value with its property's name, however the XML is laid out."""
        leaves = []
        for element in self._rdf.iter("*"):
            name = next((one.tag for one in (element, *element.iterancestors()) if not _is_rdf(one.tag)), "")
            leaves += [(str(name), text) for text in [(element.text or "").strip()] if text]
            leaves += [(key, value) for key, value in element.items() if not _is_rdf(key) and key != _LANGUAGE]
        return hashlib.sha256(repr(sorted(leaves)).encode()).hexdigest()[:16]

    def _items(self, key: str) -> Iterator[tuple[str, str]]:
        """Each value, with its language."""
        for description in self._rdf.iterchildren("*"):
            if (text := description.get(qualified(key))) is not None:
                yield DEFAULT_LANGUAGE, text.strip()
            for element in description.findall(qualified(key)):
                array = _array_in(element)
                for item in [element] if array is None else array.iterchildren("*"):
                    yield item.get(_LANGUAGE, DEFAULT_LANGUAGE), _text_of(item)

    def _array(self, key: str) -> Element:
        """A property that some program wrote as a plain text becomes an array of that text."""
        for description in self._rdf.iterchildren("*"):
            for element in description.findall(qualified(key)):
                if (array := _array_in(element)) is not None:
                    return array
        before = [(language, text) for language, text in self._items(key) if text]
        self.remove(key)
        array = etree.SubElement(self._new(key), qualified(f"rdf:{ARRAYS[key]}"))
        for language, text in before:
            etree.SubElement(
                array, qualified("rdf:li"), {_LANGUAGE: language} if ARRAYS[key] == "Alt" else {}
            ).text = text
        return array

    def _new(self, key: str) -> Element:
        description = next(self._rdf.iterchildren("*"), None)
        if description is None:
            description = etree.SubElement(self._rdf, qualified("rdf:Description"), {qualified("rdf:about"): ""})
        prefix = key.partition(":")[0]
        element = etree.SubElement(description, qualified(key), nsmap={prefix: NAMESPACES[prefix]})
        element.tail = "\n"
        return element

    def _about(self) -> str:
        """XMP wants the same in every description."""
        return next((one.get(qualified("rdf:about"), "") for one in self._rdf.iterchildren("*")), "")


def xml_text(text: str) -> str:
    """As it will be read back: XML cannot hold most control characters."""
    return _NOT_XML.sub(" ", text).strip()


def _is_rdf(name: object) -> bool:
    return str(name).startswith((qualified("rdf:"), "{adobe:ns:meta/}"))


def _array_in(element: Element) -> Element | None:
    return next(element.iterchildren(*(qualified(f"rdf:{kind}") for kind in ("Alt", "Bag", "Seq"))), None)


def _text_of(item: Element) -> str:
    """A value that has qualifiers is under `rdf:value`."""
    return (item.findtext(f".//{qualified('rdf:value')}") or item.text or "").strip()
