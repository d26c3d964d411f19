"""What every kind of input hands to the encoder."""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import MAX_SIZE, Config
from vp9gpu._errors import InputError
from vp9gpu._frames.samples import Samples
from vp9gpu._stages.staging import Staging

if TYPE_CHECKING:
    import av
    from av.subtitles.stream import SubtitleStream

DEFAULT_FPS = Fraction(30)
UNSPECIFIED = 2  # The code of ITU-T H.273 for unknown primaries, transfer or matrix.
INTERLACED = "%s is interlaced; coding its frames as progressive, unless --vf=bwdif is given"

logger = logging.getLogger("vp9gpu")


class Chapter(NamedTuple):
    """In the output's seconds."""

    start: Fraction
    end: Fraction
    title: str | None


class Extras(NamedTuple):
    """What comes along beside the video and its first audio track."""

    other_audio: "Sequence[av.AudioStream]" = ()
    subtitles: "Sequence[SubtitleStream]" = ()
    chapters: Sequence[Chapter] = ()
    title: str | None = None
    language: str | None = None
    """The video track's."""


class HdrMetadata(NamedTuple):
    """The mastering display of SMPTE ST 2086, and the content's light levels."""

    chromaticities: tuple[float, ...] = ()
    """x and y of red, green, blue and white."""
    luminances: tuple[float, ...] = ()
    """The most and the least, in cd/m²."""
    light_levels: tuple[int, ...] = ()
    """MaxCLL and MaxFALL."""


class AudioSettings(NamedTuple):
    """What the caller asks of each audio track."""

    kbps: float | None = None
    channels: int | None = None


@dataclass(frozen=True, kw_only=True)
class VideoInfo:
    """What an input says about itself. `None` is unknown."""

    kind: str
    width: int
    height: int
    fps: Fraction | None = None
    frames: int | None = None
    most_frames: int | None = None
    """Unlike `frames` it is no guess: with look-ahead, the source never gives more."""
    timebase: Fraction | None = None
    is_evenly_timed: bool = True
    pixel_aspect: Fraction = Fraction(1)
    color_space: str = "unknown"
    color_range: str = "limited"
    color_primaries: int = UNSPECIFIED
    color_transfer: int = UNSPECIFIED
    chroma_siting: str = "unspecified"
    """As FFmpeg names it."""
    has_alpha: bool = False
    samples: Samples = Samples()  # noqa: RUF009
    hdr_metadata: HdrMetadata = HdrMetadata()  # noqa: RUF009
    field_order: str | None = None
    """`tff` or `bff`, where the header tells that and the frames do not."""
    audio: "av.AudioStream | None" = None
    audio_settings: AudioSettings = AudioSettings()  # noqa: RUF009
    extras: Extras = Extras()  # noqa: RUF009
    is_fragmented: bool = False
    """Whether the caller asks for MP4 in fragments."""

    @property
    def is_raw(self) -> bool:
        return self.kind.startswith("raw ")

    @property
    def is_cosited(self) -> bool:
        """Whether chroma lies on the left luma column, as that of 4:2:2 always does."""
        return self.chroma_siting in ("left", "topleft") or self.samples.kind == "422"


class InputFrame(NamedTuple):
    """A picture, and the audio that was read since the one before. Only audio may follow the last.

    `pts` and `duration` are in ticks of the encoder's time base. Subtitles count as audio.
    """

    picture: Any
    pts: int
    keyframe: bool = False
    duration: int | None = None
    alpha: NDArray[np.uint8] | None = None
    audio: "Sequence[av.Packet[Any]]" = ()
    ends_input: bool = False  # Audio may outlast the video only if all the video was encoded.


class Source(Protocol):
    """An open input whose first frame is known to exist."""

    info: VideoInfo

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        """The frames in order, and `None` again and again while a live input has none ready."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Span:
    """The frames to encode, counted from 0. As in vpxenc, the limit counts skipped frames."""

    skip: int = 0
    limit: int | None = None

    @property
    def length(self) -> int | None:
        return None if self.limit is None else self.limit - self.skip

    def kept(self, total: int | None) -> int | None:
        """How many frames are encoded from an input of `total`."""
        if total is None:
            return self.length
        return max(min(total, self.limit or total) - self.skip, 0)

    def nothing_left(self, name: str, found: int) -> InputError:
        if found:
            return InputError(f"{name} has {found} frames, so skipping {self.skip} leaves none")
        return InputError(f"{name} holds no frames")


def settled_rate(name: str, info: VideoInfo, given: Fraction | None) -> Fraction:
    """The input's frame rate, with a notice if it is a guess or parts pictures and sound."""
    if given is None and info.fps is None:
        logger.warning("%s states no frame rate; using %s frames a second", name, DEFAULT_FPS)
    if given and info.audio and not (info.is_evenly_timed and info.fps in (None, given)):
        logger.warning(
            "the frame rate given retimes the pictures of %s, but not its audio; "
            "--vf=fps=%s adds or drops frames instead",
            *(name, given),
        )
    return given or info.fps or DEFAULT_FPS


def check_size(name: str, width: int, height: int) -> None:
    if not (0 < width <= MAX_SIZE and 0 < height <= MAX_SIZE):
        raise InputError(f"{name} is {width}x{height}; width and height must be 1 to {MAX_SIZE}")


def frame_ticks(config: Config) -> Fraction:
    """The length of a frame at the nominal rate, in ticks of the time base."""
    return Fraction(1) if config.timebase is None else 1 / (config.fps * config.timebase)


def nearest(count: int, unit: Fraction) -> int:
    """`count * unit`, rounded to the nearest, without the cost of Fraction's arithmetic."""
    return (2 * count * unit.numerator + unit.denominator) // (2 * unit.denominator)
