"""Corrections to the manifests that FFmpeg's muxers write."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any
from xml.dom import minidom

_SOUND = re.compile(r'^#EXT-X-MEDIA:TYPE=AUDIO.*URI="(.*)"$', re.MULTILINE)
_SEGMENT = re.compile(r"^#EXTINF:([\d.]+),\n(.*)$", re.MULTILINE)
_NAME = re.compile(rb',NAME="(.*?)"')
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
    # Players stop at the stated length. The muxer's is the first stream's, without its late start
    # and rounded down to a tenth of a second.
    seconds = max(map(_end_of, document.getElementsByTagName("SegmentTemplate")))
    length = f"PT{math.ceil(seconds * 1000) / 1000:.3f}S"
    document.documentElement.setAttribute("mediaPresentationDuration", length)
    return bytes(document.toxml("utf-8")) + b"\n"


def _end_of(template: Any) -> Fraction:
    """In seconds, of a stream's last segment."""
    ticks = 0
    for run in template.getElementsByTagName("S"):
        start, repeats = int(run.getAttribute("t") or ticks), int(run.getAttribute("r") or 0)
        ticks = start + int(run.getAttribute("d")) * (1 + repeats)
    return Fraction(ticks, int(template.getAttribute("timescale")))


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


def hls_with_names(main: bytes, names: Sequence[str | None]) -> bytes:
    """Players list the sounds by these names, which must differ."""
    wanted, taken = iter(names), set()

    def named(found: re.Match[bytes]) -> bytes:
        name = " ".join((next(wanted) or "").replace('"', "'").split()).encode(errors="replace")
        while not name or name in taken:
            name = (name + b" " + found[1]).strip()
        taken.add(name)
        return b',NAME="%b"' % name

    return _NAME.sub(named, main)
