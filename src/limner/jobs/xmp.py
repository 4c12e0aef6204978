"""Read and write the description and the alt text of an XMP sidecar, and keep everything else in it."""

import re

from lxml import etree

from limner.errors import MediaError, first_line

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_PROPERTIES = {
    "dc": etree.QName("http://purl.org/dc/elements/1.1/", "description"),
    "Iptc4xmpCore": etree.QName("http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "AltTextAccessibility"),
}
_EXIF_DESCRIPTION = etree.QName("http://ns.adobe.com/tiff/1.0/", "ImageDescription")
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def descriptions(sidecar: bytes) -> list[str]:
    """Return the sidecar's descriptions and alt texts, in every language."""
    texts = []
    for subject in _parse(sidecar).iterchildren(f"{_RDF}Description"):
        for name in [*_PROPERTIES.values(), _EXIF_DESCRIPTION]:
            texts.append(subject.get(name, ""))
            texts += [text for element in subject.iterchildren(name) for text in element.itertext()]
    return [text.strip() for text in texts if text.strip()]


def with_description(sidecar: bytes, caption: str) -> bytes:
    """Return the sidecar with the caption as its description and alt text. `sidecar` may be empty."""
    rdf = _parse(sidecar)
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], caption)
    if rdf.find(f"{_RDF}Description") is None:
        etree.SubElement(rdf, f"{_RDF}Description", {f"{_RDF}about": ""})
    for prefix, name in _PROPERTIES.items():
        _default_entry(_property(rdf, prefix, name)).text = text
    return etree.tostring(rdf.getroottree(), encoding="utf-8") + b"\n"


def _parse(sidecar: bytes) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(sidecar if sidecar.strip() else _EMPTY, parser)
    except etree.XMLSyntaxError as error:
        raise MediaError(f"is damaged ({first_line(error)}); repair or remove it") from None
    rdf = next(root.iter(f"{_RDF}RDF"), None)
    if rdf is None or root.getroottree().docinfo.doctype:
        raise MediaError("is not XMP; rename or remove it")
    return rdf


def _property(rdf: etree._Element, prefix: str, name: etree.QName) -> etree._Element:
    """Return the element of a property, and create it if it is missing."""
    subjects = rdf.findall(f"{_RDF}Description")
    for subject in subjects:
        subject.attrib.pop(name.text, None)  # The attribute form cannot hold several languages.
    found = rdf.find(f"{_RDF}Description/{name}")
    return etree.SubElement(subjects[0], name, nsmap={prefix: name.namespace}) if found is None else found


def _default_entry(element: etree._Element) -> etree._Element:
    """Give the property a new entry for the default language, in first place, where readers expect it."""
    alternatives = element.find(f"{_RDF}Alt")
    if alternatives is None:
        element.text = None
        element[:] = []
        alternatives = etree.SubElement(element, f"{_RDF}Alt")
    for old in alternatives.findall(f"{_RDF}li"):
        if old.get(_LANGUAGE, "x-default") == "x-default":
            alternatives.remove(old)
    entry = etree.SubElement(alternatives, f"{_RDF}li", {_LANGUAGE: "x-default"})
    alternatives.insert(0, entry)
    return entry
