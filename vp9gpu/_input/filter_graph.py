"""A caller's filter graph, run by FFmpeg on pictures of one size and format."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
import av.filter
import av.logging
from av.filter.context import FilterContext

from vp9gpu._errors import ConfigError
from vp9gpu._input.filter_syntax import parse, refusal
from vp9gpu._input.pictures import Decoded
from vp9gpu._input.shape import Framing
from vp9gpu._media.files import reason

# PyAV's frames do not tell their pixel aspect, so a copy of the first is padded to show it.
# `scale` keeps the grey format from spreading back into the caller's filters.
_ASPECT_UNIT = 20000
_SHOW_ASPECT = f"trim=end_frame=1,scale,format=gray,crop=1:1,pad=w=sar*{_ASPECT_UNIT}+1"
_LARGEST_ASPECT_TERM = 125

Pad = tuple[FilterContext, int]


class FilterGraph:
    """The filters see the picture as a player shows it: cropped, and upright."""

    def __init__(
        self, text: str, picture: Decoded, tick: Fraction, fps: Fraction, field_order: str | None
    ) -> None:
        first, self._framing = picture
        self._text = text
        self._fields = f"setfield={field_order or 'auto'}"
        self._kind = _kind_of(first)
        self._buffer = (
            f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base={tick}"
            f":frame_rate={fps}:colorspace={int(first.colorspace)}:range={int(first.color_range)}"
        )
        try:
            self._build()
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, ConfigError):
                raise
            raise refusal(text, self._logged_cause() or reason(error)) from error

    def _logged_cause(self) -> str | None:
        """FFmpeg says only in its log what is wrong, and PyAV has that off."""
        level = av.logging.get_level()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as lines, suppress(av.FFmpegError, ValueError):
                self._build()
        finally:
            av.logging.set_skip_repeated(True)
            av.logging.set_level(level)
        return next((f"{name}: {' '.join(line.split())}" for _, name, line in lines), None)

    def _build(self) -> None:
        self._graph = graph = av.filter.Graph()
        self._source = graph.add("buffer", self._buffer)
        upright = self._add(f"{self._fields},{self._framing.filters()}", (self._source, 0))
        last, number = self._add(self._text, upright)
        split = graph.add("split")
        last.link_to(split, number)
        self._sink, self._aspect_sink = graph.add("buffersink"), graph.add("buffersink")
        split.link_to(self._sink)
        self._add(_SHOW_ASPECT, (split, 1))[0].link_to(self._aspect_sink)
        graph.configure()

    def _add(self, text: str, source: Pad) -> Pad:
        """Feeds `source` to the one input that stays open, and returns the one such output."""
        inputs: list[tuple[str | None, Pad]] = []
        outputs: list[tuple[str | None, Pad]] = []
        chained: list[Pad] = []
        for each in parse(text):
            if each.name not in av.filter.filters_available:
                raise refusal(text, f"PyAV's FFmpeg has no filter {each.name}")
            node = self._graph.add(each.name, each.arguments or None)
            if len(each.inputs) > len(node.inputs) or len(each.outputs) > len(node.outputs):
                raise refusal(text, f"{each.name} has too many labels")
            for number in range(len(node.inputs)):
                label = each.inputs[number] if number < len(each.inputs) else None
                if label is None and chained:
                    _link(chained.pop(0), (node, number))
                else:
                    inputs.append((label, (node, number)))
            pads = [(node, number) for number in range(len(node.outputs))]
            outputs += [*zip(each.outputs, pads, strict=False), *((None, pad) for pad in chained)]
            chained = pads[len(each.outputs) :]
            if not each.is_chained:
                outputs += [(None, pad) for pad in chained]
                chained = []
        for entry in list(inputs):
            if match := next((o for o in outputs if o[0] and o[0] == entry[0]), None):
                _link(match[1], entry[1])
                inputs.remove(entry)
                outputs.remove(match)
        if (len(inputs), len(outputs)) != (1, 1):
            counts = f"{len(inputs)} and {len(outputs)}"
            raise refusal(text, f"it needs one input and one output, and has {counts}")
        _link(source, inputs[0][1])
        return outputs[0][1]

    def takes(self, frame: av.VideoFrame, framing: Framing) -> bool:
        is_alike = framing is self._framing or framing.filters() == self._framing.filters()
        return is_alike and _kind_of(frame) == self._kind

    def run(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """The frames that come of this one. `None` is the end."""
        try:
            with suppress(av.EOFError):  # A filter such as `trim` has had enough.
                self._source.push(frame)
            while True:
                yield cast(av.VideoFrame, self._sink.pull())
        except (av.BlockingIOError, av.EOFError):
            return
        except av.FFmpegError as error:
            raise refusal(self._text, reason(error)) from error

    def pixel_aspect(self) -> Fraction:
        """Ask once, after the first frame has come out."""
        shown = Fraction(cast(av.VideoFrame, self._aspect_sink.pull()).width - 1, _ASPECT_UNIT)
        own = self._framing.pixel_aspect
        if abs(shown - own) * _ASPECT_UNIT <= 1:
            return own
        return shown.limit_denominator(_LARGEST_ASPECT_TERM) or Fraction(1)


def _kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range


def _link(output: Pad, input: Pad) -> None:
    output[0].link_to(input[0], output[1], input[1])
