"""Reads an XMP packet. Writes its description, alt text and keywords, and keeps all else in it."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from lxml import etree

from limner.errors import MediaError, first_line
from limner.text import as_alt_text

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    # IPTC's fields for AI say that the picture was generated, so Limner marks its words in fields of its own.
    "limner": "urn:limner:xmp/1.0/",
}
_RDF = f"{{{_NAMESPACES['rdf']}}}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_DESCRIPTIONS = ("dc:description", "Iptc4xmpCore:AltTextAccessibility", "tiff:ImageDescription")


class Packet:
    """A parsed packet, to read. One that is damaged raises MediaError."""

    def __init__(self, content: bytes) -> None:
        self._rdf = _parse(content)

    def values(self, *names: str) -> list[str]:
        """Return the texts of some properties, such as "dc:subject"."""
        return _values(self._rdf, *names)

    def nested(self, *names: str) -> list[str]:
        """Return the texts of some fields of structures, such as the names of faces."""
        tags = list(map(_tag, names))
        texts = [text for element in self._rdf.iter(*tags) for text in element.itertext()]
        texts += [element.get(tag, "") for element in self._rdf.iter(etree.Element) for tag in tags]
        return [text.strip() for text in texts if text.strip()]

    def digests(self) -> list[str]:
        """Return those of the texts that Limner wrote."""
        return " ".join(self.values("limner:TextDigests")).split()

    def descriptions(self, but_ours: bool = False) -> list[str]:
        """Return the descriptions and alt texts, in every language.

        With `but_ours`, leave out those that Limner wrote and that nobody has changed since.
        """
        ours = self.digests() if but_ours else []
        return [text for text in self.values(*_DESCRIPTIONS) if digest(text) not in ours]

    def correction(self) -> str:
        """Return the description that Limner wrote down for a person, if it still stands."""
        ours = self.digests() if self.values("limner:TextSource") == ["person"] else []
        return next((text for text in self.values("dc:description") if digest(text) in ours), "")


class Wording(NamedTuple):
    """What to write.

    Attributes:
        model: The model that wrote the caption, or None if a person did.
        corrected: When that person did. A library knows its own corrections by it.
        present: The keywords that the file has elsewhere. A photo manager takes the new ones in their place.
        paths: Likewise, those in a hierarchy.
        over_placeholder: Whether a device has filled EXIF's description, which Immich prefers to XMP's.
    """

    caption: str
    keywords: Sequence[str] = ()
    model: str | None = ""
    corrected: str = ""
    present: Sequence[str] = ()
    paths: Sequence[str] = ()
    over_placeholder: bool = False


def with_description(packet: bytes, wording: Wording) -> bytes:
    """Return the packet, which may be empty, with a caption and keywords."""
    rdf = _parse(packet)
    if rdf.find(f"{_RDF}Description") is None:
        _append(rdf, etree.Element(f"{_RDF}Description", {f"{_RDF}about": ""}))
    text = as_xml_text(wording.caption)
    texts = {"dc:description": text, "Iptc4xmpCore:AltTextAccessibility": as_alt_text(text)}
    # Few programs update this field, so it would hide a later edit. It is written only where it is needed.
    if wording.over_placeholder or _values(rdf, "tiff:ImageDescription"):
        texts["tiff:ImageDescription"] = text
    for name, each in texts.items():
        _set_default_language(_property(rdf, name), each)
    _add_keywords(rdf, wording)
    model = wording.model
    marks = {
        "limner:TextSource": "person" if model is None else "machine",
        "limner:TextModel": as_xml_text(re.split(r"[/\\]", model or "")[-1]),  # A path would be private.
        "limner:TextDigests": " ".join(dict.fromkeys(map(digest, texts.values()))),
    }
    if wording.corrected or _values(rdf, "limner:TextDate"):
        marks["limner:TextDate"] = wording.corrected
    for name, each in marks.items():
        _property(rdf, name).text = each or None
    return _as_bytes(rdf)


def without_ours(packet: bytes) -> bytes:
    """Return the packet without the texts that Limner wrote and that nobody has changed since."""
    ours, rdf, has_changed = Packet(packet).digests(), _parse(packet), False
    for name in _DESCRIPTIONS:
        for element in rdf.findall(f"{_RDF}Description/{_tag(name)}"):
            entries = list(element.iter(f"{_RDF}li")) or [element]
            doomed = [each for each in entries if digest(each.text or "") in ours]
            for each in [element] if doomed == entries else doomed:
                parent = each.getparent()
                parent.remove(each)
                if len(parent):
                    _indent_children(parent)
            has_changed |= bool(doomed)
    return _as_bytes(rdf) if has_changed else packet


def as_xml_text(text: str) -> str:
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:12]


def _as_bytes(rdf: etree._Element) -> bytes:
    return etree.tostring(rdf.getroottree(), encoding="utf-8") + b"\n"


def _parse(packet: bytes) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(packet if packet.strip() else _EMPTY, parser)
    except etree.XMLSyntaxError as error:
        raise MediaError(f"is damaged ({first_line(error)}); repair or remove it") from None
    rdf = next(root.iter(f"{_RDF}RDF"), None)
    if rdf is None or root.getroottree().docinfo.doctype:
        raise MediaError("is not XMP; rename or remove it")
    return rdf


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _values(rdf: etree._Element, *names: str) -> list[str]:
    texts = []
    for subject in rdf.iterchildren(f"{_RDF}Description"):
        for tag in map(_tag, names):
            texts.append(subject.get(tag, ""))
            texts += [text for element in subject.iterchildren(tag) for text in element.itertext()]
    return [text.strip() for text in texts if text.strip()]


def _property(rdf: etree._Element, name: str) -> etree._Element:
    """Return the element of a property, and create it if it is missing."""
    subjects, tag, prefix = rdf.findall(f"{_RDF}Description"), _tag(name), name.partition(":")[0]
    for subject in subjects:
        subject.attrib.pop(tag, None)  # The attribute form can hold neither a list nor several languages.
    found = rdf.find(f"{_RDF}Description/{tag}")
    if found is None:
        return _append(subjects[0], etree.Element(tag, nsmap={prefix: _NAMESPACES[prefix]}))
    return found


def _append(parent: etree._Element, element: etree._Element) -> etree._Element:
    """Add an element on a line of its own. darktable's importer drops one that is not indented."""
    parent.append(element)
    _indent_children(parent)
    return element


def _indent_children(parent: etree._Element) -> None:
    line = "\n" + " " * len(list(parent.iterancestors()))
    parent.text = line + " "
    for child in parent:
        child.tail = line + " "
    parent[-1].tail = line


def _container(element: etree._Element, *kinds: str) -> etree._Element:
    """Return the list that a property holds. Any other content gives way to one of the first kind."""
    if (found := next(element.iterchildren(*(_RDF + kind for kind in kinds)), None)) is not None:
        return found
    element[:] = []
    return _append(element, etree.Element(_RDF + kinds[0]))


def _set_default_language(element: etree._Element, text: str) -> None:
    """Give the property a new entry for the default language, in first place, where readers expect it."""
    alternatives = _container(element, "Alt")
    for old in alternatives.findall(f"{_RDF}li"):
        if old.get(_LANGUAGE, "x-default") == "x-default":
            alternatives.remove(old)
    entry = etree.Element(f"{_RDF}li", {_LANGUAGE: "x-default"})
    entry.text = text
    alternatives.insert(0, entry)
    _indent_children(alternatives)


def _add_keywords(rdf: etree._Element, wording: Wording) -> None:
    """Add those that are new. One that Limner added before, and that a person took out, stays out."""
    added = _values(rdf, "limner:AddedKeywords")
    elsewhere = [each for each in map(as_xml_text, wording.present) if each not in added]
    present = list(dict.fromkeys(_values(rdf, "dc:subject") + elsewhere))
    paths = list(map(as_xml_text, wording.paths))
    levels = {level for path in paths for level in path.split("|")}
    known = {each.casefold() for each in (*present, *added, *levels)}
    keywords = reversed(list(map(as_xml_text, wording.keywords)))
    new = list(
        reversed({each.casefold(): each for each in keywords if each.casefold() not in known}.values())
    )
    if new:
        _extend(rdf, "dc:subject", present + new)
        _extend(rdf, "limner:AddedKeywords", new)
    # Immich takes no tags from dc:subject. It takes digiKam's list if there is one, and else Lightroom's.
    if new or (set(added) & set(present) and not _values(rdf, "lr:hierarchicalSubject")):
        tags = paths + [each for each in present + new if each not in levels]
        _extend(rdf, "lr:hierarchicalSubject", tags)
        if paths:
            _extend(rdf, "digiKam:TagsList", [each.replace("|", "/") for each in tags], "Seq")


def _extend(rdf: etree._Element, name: str, texts: Sequence[str], kind: str = "Bag") -> None:
    container = _container(_property(rdf, name), kind, "Bag", "Seq")
    there = set(map(str.strip, container.itertext()))
    for text in dict.fromkeys(each for each in texts if each not in there):
        _append(container, etree.Element(f"{_RDF}li")).text = text
