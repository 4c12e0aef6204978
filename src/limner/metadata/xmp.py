"""Reads and writes an XMP packet's description, alt text and keywords, and keeps all else in it."""

import hashlib
import re
from collections.abc import Sequence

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


def values(packet: bytes, *names: str) -> list[str]:
    """Return the texts of some properties, such as "dc:subject"."""
    return _values(_parse(packet), *names)


def descriptions(packet: bytes, but_ours: bool = False) -> list[str]:
    """Return the descriptions and alt texts, in every language.

    With `but_ours`, leave out those that Limner wrote and that nobody has changed since.
    """
    rdf = _parse(packet)
    ours = " ".join(_values(rdf, "limner:TextDigests")).split() if but_ours else []
    texts = _values(rdf, "dc:description", "Iptc4xmpCore:AltTextAccessibility", "tiff:ImageDescription")
    return [text for text in texts if _digest(text) not in ours]


def corrections(packet: bytes) -> list[str]:
    """Return the descriptions that Limner wrote down for a person."""
    is_by_person = values(packet, "limner:TextSource") == ["person"]
    return values(packet, "dc:description") if is_by_person else []


def with_description(
    packet: bytes, caption: str, keywords: Sequence[str] = (), model: str | None = ""
) -> bytes:
    """Return the packet, which may be empty, with a caption by `model` or, if that is None, by a person."""
    rdf = _parse(packet)
    if rdf.find(f"{_RDF}Description") is None:
        _append(rdf, etree.Element(f"{_RDF}Description", {f"{_RDF}about": ""}))
    text = _as_xml_text(caption)
    texts = {"dc:description": text, "Iptc4xmpCore:AltTextAccessibility": as_alt_text(text)}
    for name, each in texts.items():
        _set_default_language(_property(rdf, name), each)
    _add_keywords(rdf, list(map(_as_xml_text, keywords)))
    marks = {
        "limner:TextSource": "person" if model is None else "machine",
        "limner:TextModel": _as_xml_text(re.split(r"[/\\]", model or "")[-1]),  # A path would be private.
        "limner:TextDigests": " ".join(dict.fromkeys(map(_digest, texts.values()))),
    }
    for name, each in marks.items():
        _property(rdf, name).text = each or None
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


def _add_keywords(rdf: etree._Element, keywords: Sequence[str]) -> None:
    """Add those that are new. One that Limner added before, and that a person took out, stays out."""
    present = _values(rdf, "dc:subject")
    known = {each.casefold() for each in present + _values(rdf, "limner:AddedKeywords")}
    first_spellings = {each.casefold(): each for each in reversed(keywords) if each.casefold() not in known}
    if new := list(reversed(first_spellings.values())):
        for name, added in {"dc:subject": present + new, "limner:AddedKeywords": new}.items():
            bag = _container(_property(rdf, name), "Bag", "Seq")
            for keyword in [each for each in added if each not in map(str.strip, bag.itertext())]:
                _append(bag, etree.Element(f"{_RDF}li")).text = keyword


def _as_xml_text(text: str) -> str:
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:12]
