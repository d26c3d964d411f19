"""Every flag of the command, in one table: vpxenc's, each in its class, and vp9gpu's own."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from vp9gpu._byte_sizes import SIZE_RULE, rate_in_kbps, size_in_bytes
from vp9gpu._modes import DEFAULT_LOOKAHEAD, MAX_LOOKAHEAD

UINT_MAX = 2**31 - 1
_MOST_KBPS = 10_000_000


class Class(enum.Enum):
    HONOURED = "honoured"
    NOTICE = "notice"  # It only tunes a heuristic of libvpx, so it is accepted and ignored.
    REFUSED = "refused"  # Ignoring it would change what the output is.
    OWN = "own"


@dataclass(frozen=True)
class Value:
    """What follows a flag. `parse` raises ValueError for anything but what is `allowed`."""

    metavar: str
    allowed: str
    parse: Callable[[str], object]


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    kind: Class
    help: str
    """What it does; for a refused flag, why it is refused."""
    value: Value | None = None
    setting: str | None = None
    """The keyword of `vp9gpu.encode` that it sets, to its value or else to `constant`."""
    constant: object = True
    neutral: tuple[object, ...] = ()
    """Values that ask for what vp9gpu does anyway, and so pass in silence."""

    @property
    def name(self) -> str:
        return self.names[-1]


def _integer(least: int = 0, most: int = UINT_MAX, zero: int | None = 0) -> Value:
    def parse(text: str) -> int | None:
        if not least <= int(text) <= most:
            raise ValueError
        return int(text) or zero

    return Value("N", f"an integer from {least} to {most}", parse)


def _choice(*choices: str | int) -> Value:
    names = [str(choice) for choice in choices]
    return Value("|".join(names), "one of " + ", ".join(names), lambda t: choices[names.index(t)])


def _parse_ratio(text: str) -> Fraction:
    if not re.fullmatch(r"\d+([/:.]\d+)?", text) or re.search(r"[/:]0+$", text):
        raise ValueError
    ratio = Fraction(text.replace(":", "/"))
    if not ratio:
        raise ValueError
    return ratio


def _parse_bitrate(text: str) -> float:
    rate = rate_in_kbps(text) if text[-1:].isalpha() else int(text)
    if not 1 <= rate <= _MOST_KBPS:
        raise ValueError
    return rate


def _parse_device(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_FILE = Value("FILE", "a file name", str)
_RATIO = Value("N/D", "a positive number or ratio, such as 30 or 30000/1001", _parse_ratio)
_BYTES = Value("SIZE", SIZE_RULE, size_in_bytes)
_BITRATE = Value("RATE", f"kbit/s from 1 to {_MOST_KBPS}, or such as 300k or 2M", _parse_bitrate)
_TIME = Value("TIME", "a time", str)
_GRAPH = Value("GRAPH", "a filter graph", str)
_TRACK = Value("TRACK", "a number, a language or all", _parse_device)
_SWITCH = _choice(0, 1)
_SIZE = _integer(1, 8192)
_HEIGHTS = Value(
    "LIST",
    "heights from 1 to 8192, such as 1080,720,360",
    lambda text: [_SIZE.parse(each.removesuffix("p")) for each in text.split(",")],
)
_QUANTIZER = _integer(0, 63)
_PERCENT = _integer(0, 100)
_TARGET_LEVEL = _choice(0, 1, 10, 11, 20, 21, 30, 31, 40, 41, 50, 51, 52, 60, 61, 62, 255)
_HOUR_MS = 3_600_000
_MATRIX = _choice("unknown", "bt601", "bt709", "smpte170", "smpte240", "bt2020", "reserved", "sRGB")
_COLOR_SPACE = Value(
    _MATRIX.metavar,
    _MATRIX.allowed,
    lambda t: str(_MATRIX.parse(t.replace("srgb", "sRGB"))).lower(),
)


def _flag(kind: Class) -> Callable[..., Flag]:
    def make(
        names: str,
        help: str,
        value: Value | None = None,
        setting: str | None = None,
        *,
        constant: object = True,
        neutral: tuple[object, ...] = (),
    ) -> Flag:
        return Flag(tuple(names.split()), kind, help, value, setting, constant, neutral)

    return make


_honoured, _notice, _refused, _own = map(_flag, Class)

WITH_LOOKAHEAD = "it is on with look-ahead and off live"
TEMPORAL_FILTER = "with look-ahead the preset sets the temporal filter, and live has none"
_TWO_PASSES = "the second pass keeps one quality over the whole clip"
_RESIZE = "the size never changes by itself; rescale with -w and -h"
_TWO_PASS_FACTORS = (
    "active-wq-factor",
    "err-per-mb-factor",
    "sr-default-decay-limit",
    "sr-diff-factor",
    "kf-err-per-mb-factor",
    "kf-frame-min-boost-factor",
    "kf-frame-max-boost-first-factor",
    "kf-frame-max-boost-subs-factor",
    "kf-max-total-boost-factor",
    "gf-max-total-boost-factor",
    "gf-frame-max-boost-factor",
    "zm-factor",
    "rd-mult-inter-qp-fac",
    "rd-mult-arf-qp-fac",
    "rd-mult-key-qp-fac",
)

# fmt: off
#: Flags about one run of the command.
COMMAND_FLAGS = {
    "the command": (
        _honoured("--help", "show this help"),
        _own("--version", "show the version"),
        _honoured("-o --output", "the output: .webm, .mkv, .mp4, .ivf, .mpd, .m3u8; - is stdout",
                  _FILE),
        _honoured("-q --quiet", "no progress bar and no closing line"),
        _honoured("-v --verbose", "show every setting"),
        _honoured("--disable-warnings", "no notices"),
        _honoured("-y --disable-warning-prompt", "never prompt, as always"),
        _honoured("--test-decode", "decode each packet and compare it with the reconstruction; "
                  "alone, it means fatal", _choice("off", "fatal", "warn")),
        _honoured("--pass", "run only this one of two passes", _integer(1, 2), "only_pass"),
        _honoured("--fpf", "the first pass's statistics file", _FILE, "first_pass_file"),
        _own("--ladder", "heights such as 1080,720,360, for an output of .mpd or .m3u8", _HEIGHTS,
             "ladder"),
        _own("--recon", "write the reconstruction as y4m", _FILE),
        _own("--stats", "write a line of JSON for each frame", _FILE),
        _own("--list-devices", "list the OpenCL devices, and what is missing"),
        _own("--self-test", "check that the device writes the right bytes, and print a report"),
        _own("--benchmark", "measure the speed on generated video; needs no files"),
    ),
}

#: Flags that become keywords of `vp9gpu.encode`.
ENCODER_FLAGS = {
    "input": (
        _honoured("-w --width", "raw input's width; other input is rescaled", _SIZE, "width"),
        _honoured("-h --height", "raw input's height; other input is rescaled", _SIZE, "height"),
        _honoured("--i420", "raw input is I420 (default)", None, "raw_format", constant="i420"),
        _honoured("--yv12", "raw input is YV12", None, "raw_format", constant="yv12"),
        _honoured("--nv12", "raw input is NV12", None, "raw_format", constant="nv12"),
        _honoured("--i422", "raw input is planar 4:2:2", None, "raw_format", constant="i422"),
        _honoured("--i440", "raw input is planar 4:4:0", None, "raw_format", constant="i440"),
        _honoured("--i444", "raw input is planar 4:4:4", None, "raw_format", constant="i444"),
        _honoured("--input-bit-depth", "raw input's bits (8); above 8, a sample is two bytes",
                  _integer(8, 16), "input_bit_depth"),
        _own("--input-transfer", "the input is HDR, though it does not say so",
             _choice("pq", "hlg"), "input_transfer"),
        _honoured("--fps", "relabel the frame rate; no frame is added or lost", _RATIO, "fps"),
        _honoured("--skip", "frames to pass over at the start", _integer(), "skip"),
        _honoured("--limit", "stop after this many frames, skipped ones included",
                  _integer(zero=None), "limit"),
        _own("--start", "the time in the input to begin at, such as 65 or 1:05", _TIME, "start"),
        _own("--end", "the time in the input before which to stop", _TIME, "end"),
        _own("--vf", "FFmpeg's video filters, such as crop=1080:1080,fps=30", _GRAPH, "filters"),
    ),
    "output": (
        _honoured("--ivf", "IVF, where the name does not tell", None, "container", constant="ivf"),
        _honoured("--webm", "WebM, likewise (default)", None, "container", constant="webm"),
        _own("--mp4", "MP4, likewise", None, "container", constant="mp4"),
        _own("--fragmented", "MP4 in fragments, one for each key frame", None, "fragmented"),
        _own("--no-audio", "leave the source's audio out", None, "audio", constant=False),
        _own("--audio-track", "a number from 1, a language such as eng, or all (the main one)",
             _TRACK, "audio_track"),
        _own("--audio-bitrate", "kbit/s of each track, or such as 96k (copied, or 64 a channel)",
             _BITRATE, "audio_bitrate"),
        _own("--audio-channels", "mix each track to so many channels", _choice(1, 2, 6, 8),
             "audio_channels"),
        _own("--no-subtitles", "leave the source's subtitles out", None, "subtitles",
             constant=False),
        _own("--alpha", "keep the source's transparency, in WebM", None, "alpha"),
        _honoured("--timebase", "seconds in one tick of the timestamps", _RATIO, "timebase"),
        _honoured("-b --bit-depth", "the output's bits (8); above 8, HDR stays HDR",
                  _choice(8, 10, 12), "bit_depth"),
        _own("--chroma", "the output's subsampling (420)", _choice("420", "422", "440", "444"),
             "chroma"),
        _honoured("--profile", "1 and 3 have more chroma, 2 and 3 more bits; both follow the input",
                  _integer(0, 3), "profile"),
        _honoured("--color-space", "the matrix to tag, and to convert RGB with; sRGB codes RGB",
                  _COLOR_SPACE, "color_space"),
        _own("--color-range", "the range to tag, and to convert RGB to",
             _choice("limited", "full"), "color_range"),
        _honoured("--psnr", "measure PSNR", None, "psnr"),
    ),
    "mode": (
        _honoured("--lag-in-frames", f"frames of look-ahead; 0 is live ({DEFAULT_LOOKAHEAD} or "
                  "more from a file, 0 from a pipe)", _integer(0, MAX_LOOKAHEAD), "lookahead"),
        _honoured("--rt", "live, from a file too"),
        _honoured("--good", "look-ahead, from a pipe too"),
        _honoured("--best", "the same; --cpu-used alone sets the effort"),
        _honoured("-d --deadline", "1 is --rt, and any other value --good", _integer()),
    ),
    "speed and device": (
        _honoured("--cpu-used", "0 compresses best (5 live), 9 is fastest (7); the sign is ignored",
                  _integer(-9, 9), "speed"),
        _honoured("-D --debug", "deterministic output, as always"),
        _honoured("-t --threads", "threads that write the bitstream (as many as help)",
                  _integer(0, 256, zero=None), "threads"),
        _own("--device", "gpu, cpu, cuda:N, or an index or part of a name from --list-devices",
             Value("DEVICE", "an index or a name", _parse_device), "device"),
        _own("--gpu", "fail unless a GPU is used", None, "require_gpu"),
    ),
    "rate control": (
        _honoured("--end-usage", "the mode (vbr)", _choice("vbr", "cbr", "cq", "q"),
                  "rate_control"),
        _honoured("--target-bitrate", "kbit/s, or such as 2M (2500 at 1080p30, scaled with size "
                  "and rate)", _BITRATE, "bitrate_kbps"),
        _honoured("-p --passes", "2 analyses the whole file first (1); turns look-ahead on",
                  _integer(1, 2), "passes"),
        _own("--target-size", "the most bytes of the whole file, such as 8M; in two passes",
             _BYTES, "target_size"),
        _own("--crf", "constant quality, under --target-bitrate if given; turns look-ahead on",
             _QUANTIZER, "crf"),
        _honoured("--min-q", "the finest quantiser (0)", _QUANTIZER, "min_q"),
        _honoured("--max-q", "the coarsest quantiser (63); 0 is lossless", _QUANTIZER, "max_q"),
        _honoured("--cq-level", "the quantiser of cq and q (10); 0 in q is lossless", _QUANTIZER,
                  "cq_level"),
        _honoured("--lossless", "exact samples, in the input's own format", _SWITCH, "lossless"),
        _honoured("--buf-sz", "the decoder's buffer in ms (6000)", _integer(1, _HOUR_MS),
                  "buffer_ms"),
        _honoured("--buf-initial-sz", "its level at the start (4000)", _integer(0, _HOUR_MS),
                  "buffer_initial_ms"),
        _honoured("--buf-optimal-sz", "the level to keep (5000)", _integer(0, _HOUR_MS),
                  "buffer_optimal_ms"),
        _honoured("--undershoot-pct", "how far under the rate to go to refill it (25)", _PERCENT,
                  "undershoot_pct"),
        _honoured("--overshoot-pct", "how far over the rate to go to spend it (25)", _PERCENT,
                  "overshoot_pct"),
        _honoured("--max-intra-rate", "cap on a key frame, in per cent of the mean frame",
                  _integer(), "max_intra_rate_pct"),
        _honoured("--max-inter-rate", "the same for other frames", _integer(),
                  "max_inter_rate_pct"),
        _honoured("--drop-frame", "cbr drops frames under this per cent of --buf-optimal-sz",
                  _PERCENT, "drop_frame_pct"),
    ),
    "the stream": (
        _honoured("--kf-min-dist", "least frames before a key frame at a cut (0)", _integer(),
                  "keyframe_min_distance"),
        _honoured("--kf-max-dist", "most frames between key frames (128)", _integer(),
                  "keyframe_max_distance"),
        _honoured("--disable-kf", "no key frame but the first", None, "keyframe_max_distance",
                  constant=None),
        _honoured("--aq-mode", "adaptive quantisation: off, by variance, cyclic refresh",
                  _choice(0, 1, 3), "aq_mode"),
        _honoured("--static-thresh", "error under which a block codes no residual (0)", _integer(),
                  "static_threshold"),
        _honoured("--sharpness", "weakens the loop filter", _integer(0, 7), "sharpness"),
        _honoured("--error-resilient", "frames parse without earlier ones", _SWITCH,
                  "error_resilient"),
        _honoured("--frame-parallel", "no backward adaptation", _SWITCH, "frame_parallel"),
        _honoured("--tile-columns", "their log2 (the most that the width and the level allow)",
                  _integer(0, 6), "tile_columns"),
        _honoured("--target-level", "enforce all limits of a level; 41 is 4.1 (255, none)",
                  _TARGET_LEVEL, "level"),
        _honoured("--tune-content", "screen suits text and lines; film is the same as default",
                  _choice("default", "screen", "film"), "content"),
        _own("--temporal-layers", "1, 2 (L1T2) or 3 (L1T3)", _integer(1, 3), "temporal_layers"),
    ),
    "accepted with a notice": (
        _notice("--auto-alt-ref", WITH_LOOKAHEAD, _integer(0, 6)),
        _notice("--enable-tpl", WITH_LOOKAHEAD, _SWITCH),
        _notice("--enable-keyframe-filtering", WITH_LOOKAHEAD, _SWITCH),
        _notice("--arnr-maxframes", TEMPORAL_FILTER, _integer(0, 15)),
        _notice("--arnr-strength", TEMPORAL_FILTER, _integer(0, 6)),
        _notice("--arnr-type", TEMPORAL_FILTER, _integer(1, 3)),
        _notice("--alt-ref-aq", "--aq-mode covers alt-ref frames too", _SWITCH, neutral=(0,)),
        _notice("--gf-cbr-boost", "the preset manages golden frames", _integer()),
        _notice("--min-gf-interval", "the preset manages golden frames", _integer(), neutral=(0,)),
        _notice("--max-gf-interval", "the preset manages golden frames", _integer(), neutral=(0,)),
        _notice("--frame-boost", "the preset manages golden frames", _SWITCH, neutral=(0,)),
        _notice("--noise-sensitivity", "there is no denoiser", _integer(0, 6), neutral=(0,)),
        _notice("--tune", "decisions go by squared error", _choice("psnr", "ssim"),
                neutral=("psnr",)),
        _notice("--row-mt", "the device works on all rows at once", _SWITCH, neutral=(1,)),
        _notice("--tile-rows", "there is one row of tiles", _integer(0, 2), neutral=(0,)),
        _notice("--q-hist", "--stats has every frame's quantiser", _integer()),
        _notice("--rate-hist", "--stats has every frame's size", _integer()),
        _notice("--test-16bit-internal", "it tests libvpx's own buffers"),
        _notice("--resize-up", "the size never changes by itself", _PERCENT),
        _notice("--resize-down", "the size never changes by itself", _PERCENT),
        _notice("--bias-pct", _TWO_PASSES, _PERCENT),
        _notice("--minsection-pct", _TWO_PASSES, _integer()),
        _notice("--maxsection-pct", _TWO_PASSES, _integer()),
        _notice("--corpus-complexity", _TWO_PASSES, _integer(0, 10000), neutral=(0,)),
        _notice("--use-vizier-rc-params", _TWO_PASSES, _SWITCH, neutral=(0,)),
        *(_notice(f"--{name}", _TWO_PASSES, _RATIO) for name in _TWO_PASS_FACTORS),
    ),
    "refused": (
        _refused("--codec", "the codec is VP9", _choice("vp9", "vp8"), neutral=("vp9",)),
        _refused("-u --usage", "there is one usage profile", _integer(), neutral=(0,)),
        _refused("-P --output-partitions", "it is for VP8"),
        _refused("--token-parts", "it is for VP8", _integer(0, 3), neutral=(0,)),
        _refused("--screen-content-mode", "it is for VP8; use --tune-content=screen",
                 _integer(0, 2), neutral=(0,)),
        _refused("--stereo-mode", "no stereo tag is written",
                 _choice("mono", "left-right", "bottom-top", "top-bottom", "right-left"),
                 neutral=("mono",)),
        _refused("--resize-allowed", _RESIZE, _SWITCH, neutral=(0,)),
        _refused("--resize-width", _RESIZE, _integer(), neutral=(0,)),
        _refused("--resize-height", _RESIZE, _integer(), neutral=(0,)),
        _refused("--disable-loopfilter", "the encoder chooses each frame's filter level",
                 _integer(0, 2), neutral=(0,)),
    ),
}
# fmt: on

GROUPS = COMMAND_FLAGS | ENCODER_FLAGS
FLAGS = tuple(flag for group in GROUPS.values() for flag in group)
