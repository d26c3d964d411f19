"""Corrections to the manifests that FFmpeg's muxers write."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any
from xml.dom import minidom

_SOUND = re.compile(r'^#EXT-X-MEDIA:TYPE=AUDIO.*URI="(.*)"$', re.MULTILINE)
_SEGMENT = re.compile(r"^#EXTINF:([\d.]+),\n(.*)$", re.MULTILINE)
_BANDWIDTH = re.compile(r"(AVERAGE-)?BANDWIDTH=(\d+)")


def dash_in_one_set(manifest: bytes, fps: Fraction) -> bytes:
    """Players switch only among the representations of one adaptation set."""
    document: Any = minidom.parseString(manifest)
    sets = document.getElementsByTagName("AdaptationSet")
    first, *others = (each for each in sets if each.getAttribute("contentType") == "video")
    for other in others:
        first.removeChild(first.lastChild)  # The space before its end.
        for node in list(other.childNodes):
            first.appendChild(node)
        other.parentNode.removeChild(other.previousSibling)
        other.parentNode.removeChild(other)
    first.setAttribute("frameRate", str(fps))
    first.setAttribute("bitstreamSwitching", "false")  # Each size has its own header.
    document.documentElement.removeAttribute("maxSegmentDuration")  # It is the least.
    return bytes(document.toxml("utf-8")) + b"\n"


def hls_with_sound(main: bytes, playlists: Mapping[str, bytes], sizes: Mapping[str, int]) -> bytes:
    """A variant's bandwidth must count the largest sound that may go with it."""
    peak = mean = 0.0
    for name in _SOUND.findall(main.decode()):
        listed = _SEGMENT.findall(playlists[name].decode())
        segments = [(8 * sizes[file], float(seconds)) for seconds, file in listed]
        if longest := max((seconds for _, seconds in segments), default=0):
            rates = [bits / seconds for bits, seconds in segments if 2 * seconds >= longest]
            bits, seconds = map(sum, zip(*segments, strict=True))
            mean = max(mean, bits / seconds)
            peak = max(peak, mean, *rates)

    def raised(found: re.Match[str]) -> str:
        return f"{found[1] or ''}BANDWIDTH={int(found[2]) + round(mean if found[1] else peak)}"

    return _BANDWIDTH.sub(raised, main.decode()).encode()
