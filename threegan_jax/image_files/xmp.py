"""Removes from an XMP packet the properties that contain an image, or that refer to one in the file."""

import re
from collections.abc import Iterator
from xml.dom import expatbuilder
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from threegan_jax.image_files.metadata_filter import is_plain_text

_ORIENTATION = re.compile(rb"(tiff:Orientation(?:=[\"']|>))\d")
# Namespaces of thumbnails, gain maps, depth maps, motion photos and their containers.
_NAMESPACES = re.compile(
    r"ns\.adobe\.com/(?:hdr-gain-map|xap/1\.0/g/img|xmp/note)"
    r"|ns\.google\.com/photos/(?:1\.0/(?:camera|container|image|depthmap|audio)|dd)"
    r"|ns\.apple\.com/(?:HDRGainMap|pixeldatainfo|depthData)"
)
_PROPERTIES = re.compile(r":(?:Thumbnails|PageInfo|MotionPhoto\w*|MicroVideo\w*|HasExtendedXMP)\b")


def reset_orientation(packet: bytes | None) -> bytes | None:
    """Returns `packet` with its `tiff:Orientation`, if any, set to 1."""
    return packet and _ORIENTATION.sub(rb"\g<1>1", packet)


def filter_xmp(packet: bytes | None) -> tuple[bytes | None, list[str]]:
    """Returns `packet` without embedded or referenced images, and descriptions of what was omitted."""
    if not packet:
        return None, []
    stripped = packet.strip(b"\0")
    text = stripped.decode(errors="replace")
    has_references = _NAMESPACES.search(text) or _PROPERTIES.search(text)
    if b"\0" not in stripped and is_plain_text(stripped) and not has_references:  # NUL implies UTF-16
        return packet, []
    try:
        document = expatbuilder.parseString(stripped, namespaces=False)
        removed = sorted(set(_remove_properties(document, frozenset())))
        filtered = "".join(node.toxml() for node in document.childNodes).encode()
    except ExpatError, RecursionError, ValueError, LookupError:
        return None, ["the XMP metadata, which is damaged"]
    return filtered, [f"the XMP properties {', '.join(removed)}"] if removed else []


def _remove_properties(parent: Document | Element, prefixes: frozenset[str]) -> Iterator[str]:
    """Yields the names that it removes under `parent`. `prefixes` are bound to `_NAMESPACES`."""
    for node in list(parent.childNodes):
        if not isinstance(node, Element):
            if not is_plain_text(node.toxml().encode()):
                parent.removeChild(node)  # type: ignore[type-var]
                yield parent.nodeName
            continue
        attributes = dict(node.attributes.items())
        declarations = {
            name for name, uri in attributes.items() if name.startswith("xmlns:") and _NAMESPACES.search(uri)
        }
        scope = prefixes | {name.removeprefix("xmlns:") for name in declarations}
        own_text = "".join(child.nodeValue or "" for child in node.childNodes)
        if _is_unsafe(node.tagName, own_text, scope):
            parent.removeChild(node)
            yield node.tagName
            continue
        for name, value in attributes.items():
            if name in declarations:
                node.removeAttribute(name)
            elif _is_unsafe(name, value, scope):
                node.removeAttribute(name)
                yield name
        yield from _remove_properties(node, scope)


def _is_unsafe(name: str, value: str, prefixes: frozenset[str]) -> bool:
    return (
        name.partition(":")[0] in prefixes
        or bool(_PROPERTIES.search(name))
        or not is_plain_text(value.encode())
    )
