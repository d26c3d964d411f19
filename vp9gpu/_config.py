"""The encoder's settings, checked on construction."""

import bisect
import functools
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real

import numpy as np

from vp9gpu._byte_sizes import SIZE_RULE, rate_in_kbps, size_in_bytes
from vp9gpu._device import Device
from vp9gpu._errors import ConfigError
from vp9gpu._modes import AUTO, MAX_LOOKAHEAD, default_lookahead, rules_out_lookahead
from vp9gpu._vp9.levels import LEVELS
from vp9gpu._vp9.pixel_format import BIT_DEPTHS, SUBSAMPLINGS, PixelFormat

_log = logging.getLogger("vp9gpu")

RATE_CONTROLS = ("vbr", "cbr", "cq", "q")
CONTENTS = ("default", "screen", "film")
COLOR_RANGES = ("limited", "full")
# In the order of the bitstream's color_space values.
COLOR_SPACES = ("unknown", "bt601", "bt709", "smpte170", "smpte240", "bt2020", "reserved", "srgb")
HDR_TRANSFERS = ("pq", "hlg")
AQ_MODES = (0, 1, 3)
_TARGET_LEVELS = (0, 1, *LEVELS, 255)

SLOWEST_SPEED = 5
MAX_SIZE = 8192
MAX_BITRATE_KBPS = 10_000_000
_INT32_MAX = 2**31 - 1
_HOUR_MS = 3_600_000

_INTEGER_RANGES = {
    "width": (1, MAX_SIZE),
    "height": (1, MAX_SIZE),
    "speed": (-9, 9),
    "min_q": (0, 63),
    "max_q": (0, 63),
    "cq_level": (0, 63),
    "crf": (0, 63),
    "buffer_ms": (1, _HOUR_MS),
    "buffer_initial_ms": (0, _HOUR_MS),
    "buffer_optimal_ms": (0, _HOUR_MS),
    "undershoot_pct": (0, 100),
    "overshoot_pct": (0, 100),
    "max_intra_rate_pct": (0, _INT32_MAX),
    "max_inter_rate_pct": (0, _INT32_MAX),
    "drop_frame_pct": (0, 100),
    "keyframe_min_distance": (0, _INT32_MAX),
    "keyframe_max_distance": (0, _INT32_MAX),
    "static_threshold": (0, _INT32_MAX),
    "sharpness": (0, 7),
    "tile_columns": (0, 6),
    "threads": (1, 256),
    "temporal_layers": (1, 3),
    "max_delay": (0, 1024),
    "lookahead": (0, MAX_LOOKAHEAD),
    "sub_frames": (1, 128),
    "passes": (1, 2),
    "profile": (0, 3),
    "input_bit_depth": (8, 16),
}
_OPTIONAL_INTEGERS = (
    *("keyframe_max_distance", "tile_columns", "threads", "lookahead", "crf"),
    *("profile", "input_bit_depth"),
)
_CHOICES = {
    "rate_control": RATE_CONTROLS,
    "content": CONTENTS,
    "color_space": COLOR_SPACES,
    "color_range": COLOR_RANGES,
}
_SWITCHES = (
    "lossless",
    "error_resilient",
    "frame_parallel",
    "require_gpu",
    "psnr",
    "reconstruction",
    "profile_stages",
)


def _refusal(field: str, value: object, allowed: str) -> ConfigError:
    return ConfigError(f"{field} is {value!r}, but must be {allowed}")


def checked_integer(field: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise _refusal(field, value, f"an integer from {least} to {most}")
    return int(value)


def _check_choice(field: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | Integral) or value not in choices:
        raise _refusal(field, value, "one of " + ", ".join(map(str, choices)))


def _ratio(field: str, value: object) -> Fraction:
    """A positive fraction whose terms fit the containers' 32-bit fields."""
    try:
        if hasattr(value, "numerator") and hasattr(value, "denominator"):
            ratio = Fraction(int(value.numerator), int(value.denominator))
        elif isinstance(value, Real):
            # A float such as 30000 / 1001 stands for the nearest simple fraction.
            ratio = Fraction(float(value)).limit_denominator(1_000_000)
        else:
            ratio = Fraction(str(value))
    except (ValueError, ArithmeticError):
        ratio = Fraction(0)
    if isinstance(value, bool) or ratio <= 0 or max(ratio.as_integer_ratio()) > _INT32_MAX:
        raise _refusal(field, value, f"a positive number or N/D with terms from 1 to {_INT32_MAX}")
    return ratio


class _FrameRate:
    """A field that is given as any kind of number and read as a Fraction."""

    def __get__(self, config: "Config | None", owner: type) -> Fraction:
        rate: Fraction = Fraction(30) if config is None else vars(config)["fps"]
        return rate

    def __set__(self, config: "Config", value: Fraction | float | str) -> None:
        vars(config)["fps"] = _ratio("fps", value)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of one stream. A value that is not allowed raises `ConfigError`."""

    width: int
    height: int
    fps: _FrameRate = _FrameRate()
    """Frames a second: a number, a Fraction or "N/D"."""
    bitrate_kbps: float | None = None
    """It may be given as "2M". None scales with the size and frame rate; see `target_kbps`."""
    rate_control: str = "vbr"
    """vbr, cbr, cq (constant quality under the bitrate) or q (constant quality)."""
    speed: int = 7
    """From 0, which compresses best, to 9. The sign is ignored. Live, under 5 means 5."""
    min_q: int = 0
    max_q: int = 63
    cq_level: int = 10
    lossless: bool = False
    buffer_ms: int = 6000
    buffer_initial_ms: int = 4000
    """Like `buffer_optimal_ms`, a level above `buffer_ms` means a full buffer."""
    buffer_optimal_ms: int = 5000
    undershoot_pct: int = 25
    overshoot_pct: int = 25
    max_intra_rate_pct: int = 0
    """The cap on a key frame, in per cent of the mean frame; 0 is none."""
    max_inter_rate_pct: int = 0
    drop_frame_pct: int = 0
    """Of `buffer_optimal_ms`: the level under which cbr drops frames; 0 never drops."""
    keyframe_min_distance: int = 0
    keyframe_max_distance: int | None = 128
    """None gives only the first key frame and the requested ones."""
    aq_mode: int | None = None
    """0 (off), 1 (by variance) or 3 (cyclic refresh); None takes what compresses best."""
    static_threshold: int = 0
    sharpness: int = 0
    error_resilient: bool = False
    frame_parallel: bool = False
    tile_columns: int | None = None
    """Their log2; None is the most that the width and the level allow."""
    level: int | None = None
    """10 to 62 enforce level 1 to 6.2. 1 keeps the lowest level's tiles; 0 and 255 mean None."""
    threads: int | None = None
    temporal_layers: int = 1
    content: str = "default"
    color_space: str = "unknown"
    """The stream's tag, and the matrix that converts RGB frames; unknown converts as BT.601.
    srgb codes RGB as such, in 4:4:4 and full range."""
    color_range: str = "limited"
    timebase: Fraction | None = None
    """Seconds in one tick of pts; None is 1 / fps."""
    max_delay: int = 0
    """How many frames late a packet may be returned. It never changes the bytes."""
    sub_frames: int = 4
    device: int | str | Device | None = None
    """An item of `devices()`, its index, a part of its name, "gpu", "cpu" or "cuda:1". None is
    the best."""
    require_gpu: bool = False
    psnr: bool = False
    reconstruction: bool = False
    profile_stages: bool = False
    lookahead: int | None = None
    """Frames held back to compress better; 0 is live. It may be given as "auto", for as many as a
    file gets. None is live too for an `Encoder`."""
    crf: int | None = None
    """Constant quality, under `bitrate_kbps` if that is given. It sets `rate_control` and
    `cq_level`, and turns look-ahead on."""
    passes: int = 1
    """2 analyses the whole input first, and turns look-ahead on. Only for a file, in `encode`."""
    target_size: int | None = None
    """The most bytes of the whole file, which may be given as "8M". It sets `passes` to 2."""
    bit_depth: int | None = None
    """8, 10 or 12. None is 8, unless `lossless` or `profile` takes the frames' own."""
    chroma: str | None = None
    """420, 422, 440 or 444. None is 420, unless `lossless` or `profile` takes the frames' own."""
    profile: int | None = None
    """1 and 3 have other chroma than 420, and 2 and 3 more than 8 bits."""
    input_bit_depth: int | None = None
    """The bits in use in the samples of raw video and of uint16 arrays."""
    input_transfer: str | None = None
    """pq or hlg, for HDR input that does not say so itself."""

    def __post_init__(self) -> None:
        values = vars(self)
        if is_auto := isinstance(frames := values["lookahead"], str):
            if frames != AUTO:
                raise _refusal("lookahead", frames, f"{AUTO!r} or an integer up to {MAX_LOOKAHEAD}")
            values["lookahead"] = None
        self._check_each_field()
        self._check_order("min_q", "max_q")
        self._check_order("keyframe_min_distance", "keyframe_max_distance")
        self._check_level()
        self._check_format()
        self._apply_crf()
        self._apply_target_size()
        if self.lookahead is None and (is_auto or self.crf is not None or self.passes == 2):
            own = pixel_format_of(self)
            frame_bytes = own.samples(self.width, self.height) * own.dtype.itemsize
            values["lookahead"] = default_lookahead(values, frame_bytes)
        self._settle_mode()
        self._settle_passes()

    def _apply_crf(self) -> None:
        values = vars(self)
        if self.crf is None:
            return
        if self.rate_control == "cbr":
            _log.warning("crf is ignored in cbr, which keeps a bitrate")
            values["crf"] = None
            return
        has_ceiling = self.bitrate_kbps is not None or self.rate_control == "cq"
        values.update(rate_control="cq" if has_ceiling else "q", cq_level=self.crf)

    def _apply_target_size(self) -> None:
        values = vars(self)
        if self.target_size is not None:
            try:
                values.update(target_size=size_in_bytes(self.target_size), passes=2)
            except ValueError:
                raise _refusal("target_size", self.target_size, SIZE_RULE) from None
            if self.bitrate_kbps is not None:
                raise _refusal("bitrate_kbps", self.bitrate_kbps, "left out, as the size sets it")

    def _settle_passes(self) -> None:
        if self.passes == 1 or (self.lookahead and self.rate_control != "cbr"):
            return
        stream = "cbr" if self.rate_control == "cbr" else "a live stream"
        if self.target_size:
            raise _refusal("target_size", self.target_size, f"left out, as {stream} has one pass")
        _log.warning("passes is ignored, as %s has one pass", stream)
        vars(self)["passes"] = 1

    def _settle_mode(self) -> None:
        if self.lookahead and (reason := rules_out_lookahead(vars(self))):
            _log.warning("lookahead is ignored, as a stream with %s is live", reason)
            vars(self)["lookahead"] = 0
        vars(self)["speed"] = abs(self.speed)
        if self.speed < SLOWEST_SPEED and not self.lookahead:
            _log.warning(
                "speed %d is slower than any live preset: using %d, which compresses best",
                self.speed,
                SLOWEST_SPEED,
            )
            vars(self)["speed"] = SLOWEST_SPEED

    def _check_each_field(self) -> None:
        """Also replaces NumPy's scalars and the like with Python's."""
        values = vars(self)
        for field, (least, most) in _INTEGER_RANGES.items():
            if values[field] is not None or field not in _OPTIONAL_INTEGERS:
                values[field] = checked_integer(field, values[field], least, most)
        for field, choices in _CHOICES.items():
            _check_choice(field, values[field], choices)
        for field in _SWITCHES:
            if not isinstance(values[field], Integral | np.bool_) or values[field] not in (0, 1):
                raise _refusal(field, values[field], "True or False")
            values[field] = bool(values[field])
        if self.aq_mode is not None:
            _check_choice("aq_mode", self.aq_mode, AQ_MODES)
            values["aq_mode"] = int(self.aq_mode)
        if self.timebase is not None:
            values["timebase"] = _ratio("timebase", self.timebase)
        if (rate := values["bitrate_kbps"]) is not None:
            if isinstance(rate, str):
                with suppress(ValueError):
                    rate = rate_in_kbps(rate)
            is_number = isinstance(rate, Real) and not isinstance(rate, bool)
            if not is_number or not 1 <= float(rate) <= MAX_BITRATE_KBPS:
                raise _refusal("bitrate_kbps", rate, f"a number from 1 to {MAX_BITRATE_KBPS}")
            values["bitrate_kbps"] = int(rate) if isinstance(rate, Integral) else float(rate)
        if (kind := getattr(self.device, "type", None)) in ("cpu", "cuda"):  # PyTorch's
            values["device"] = str(self.device) if kind == "cuda" else kind
        if not isinstance(self.device, str | Device | None):
            values["device"] = checked_integer("device", self.device, 0, _INT32_MAX)

    def _check_format(self) -> None:
        values = vars(self)
        if self.bit_depth is not None:
            _check_choice("bit_depth", self.bit_depth, BIT_DEPTHS)
            values["bit_depth"] = int(self.bit_depth)
        if self.chroma is not None:
            values["chroma"] = str(self.chroma).replace(":", "")
            _check_choice("chroma", self.chroma, SUBSAMPLINGS)
        if self.input_transfer is not None:
            _check_choice("input_transfer", self.input_transfer, HDR_TRANSFERS)
        if self.color_space == "srgb":
            if self.chroma not in (None, "444"):
                raise _refusal("chroma", self.chroma, "444 for RGB")
            if self.profile in (0, 2):
                raise _refusal("profile", self.profile, "1 or 3 for RGB")
            values.update(chroma="444", color_range="full")
        if self.profile is None:
            return
        is_deep, has_more_chroma = divmod(self.profile, 2)
        if self.bit_depth and (self.bit_depth > 8) != is_deep:
            allowed = "10 or 12" if is_deep else "8"
            raise _refusal("bit_depth", self.bit_depth, f"{allowed} in profile {self.profile}")
        if self.chroma and (self.chroma != "420") != has_more_chroma:
            allowed = "422, 440 or 444" if has_more_chroma else "420"
            raise _refusal("chroma", self.chroma, f"{allowed} in profile {self.profile}")

    def _check_order(self, lower: str, upper: str) -> None:
        low, high = getattr(self, lower), getattr(self, upper)
        if high is not None and low > high:
            raise _refusal(lower, low, f"from 0 to {upper}, which is {high}")

    def _check_level(self) -> None:
        if self.level is None:
            return
        _check_choice("level", self.level, _TARGET_LEVELS)
        vars(self)["level"] = None if self.level in (0, 255) else int(self.level)
        if not (level := LEVELS.get(self.level)):
            return
        width, height, at_level = self.width, self.height, f"at {level}"
        for field, side in (("width", width), ("height", height)):
            if side > level.max_side:
                raise _refusal(field, side, f"at most {level.max_side} {at_level}")
        if width * height > (most := level.max_picture_samples):
            raise ConfigError(
                f"the size is {width}x{height}, but must be at most {most} samples {at_level}"
            )
        if self.fps > (fastest := level.max_fps(width, height)):
            raise ConfigError(
                f"fps is {self.fps}, but must be at most {int(100 * fastest) / 100:g} "
                f"for {width}x{height} {at_level}"
            )
        if self.lossless:
            raise _refusal("lossless", True, f"False {at_level}, which limits the bitrate")
        if (rate := self.bitrate_kbps or 0) > level.max_kbps:
            _log.warning("%s kbit/s is more than %s allows: using %d", rate, level, level.max_kbps)
            vars(self)["bitrate_kbps"] = level.max_kbps

    @property
    def target_kbps(self) -> float:
        """The bitrate given, or else 2500 at 1080p30, growing more slowly than area and rate."""
        if self.bitrate_kbps is not None:
            return self.bitrate_kbps
        return _default_kbps(self.width * self.height, self.fps)


@functools.lru_cache(maxsize=64)
def _default_kbps(samples: int, fps: Fraction) -> int:
    """2500 * area ** 0.75 * rate ** 0.6, rounded.

    Its 20th power is a fraction, which spares the C library's `pow` and its varying last bit.
    """
    doubled = int(5000**20 * Fraction(samples, 1920 * 1080) ** 15 * (fps / 30) ** 12)
    return max(bisect.bisect(range(MAX_BITRATE_KBPS), doubled, key=lambda n: (2 * n + 1) ** 20), 20)


def asks_for_lossless(config: Config) -> bool:
    """Whether it names the constant quality that is lossless in libvpx."""
    return config.rate_control == "q" and config.cq_level == 0


def note_unused(config: Config, given: Collection[str]) -> None:
    """Gives a notice for each of the fields `given` that the rate control does not act on."""
    mode = config.rate_control
    if "cq_level" in given and mode not in ("cq", "q"):
        _log.warning("cq_level is ignored in %s, which keeps a bitrate; it needs cq or q", mode)
    if "drop_frame_pct" in given and config.drop_frame_pct and mode != "cbr":
        _log.warning("drop_frame_pct is ignored in %s, as only cbr drops frames", mode)
    has_caps = config.max_intra_rate_pct or config.max_inter_rate_pct
    if config.bitrate_kbps is not None and config.lossless:
        _log.warning("bitrate_kbps is ignored, as the stream is lossless")
    elif config.bitrate_kbps is not None and mode == "q" and not has_caps:
        _log.warning("bitrate_kbps is ignored in q, which keeps a quality; in cq it is a ceiling")
    if asks_for_lossless(config) and not config.lossless and "lossless" not in given:
        _log.warning("a quality of 0 is not lossless with these settings")


def refuse_two_passes(config: Config, why: str) -> None:
    """For frames that come only once."""
    if config.target_size:
        raise _refusal("target_size", config.target_size, f"left out, as {why}")
    if config.passes == 2:
        raise _refusal("passes", 2, f"1, as {why}")


def is_fixed(config: Config) -> bool:
    """Whether every frame has the same quantiser."""
    return config.lossless or config.min_q == config.max_q


def is_steered(config: Config) -> bool:
    """Whether the bitrate moves the quantiser."""
    return config.rate_control != "q" and not is_fixed(config)


def buffer_levels_ms(config: Config) -> tuple[int, int]:
    """The initial and the optimal level. The config keeps those given, for a buffer that grows."""
    size = config.buffer_ms
    return min(config.buffer_initial_ms, size), min(config.buffer_optimal_ms, size)


def pixel_format_of(config: Config) -> PixelFormat:
    """What a profile leaves open is 10 bits and 4:4:4."""
    return _pixel_format(config.profile, config.bit_depth, config.chroma)


@functools.cache
def _pixel_format(profile: int | None, bit_depth: int | None, chroma: str | None) -> PixelFormat:
    is_deep, has_more_chroma = divmod(profile or 0, 2)
    chroma = chroma or ("444" if has_more_chroma else "420")
    return PixelFormat(bit_depth or (10 if is_deep else 8), *SUBSAMPLINGS[chroma])


def tick_of(config: Config) -> Fraction:
    """Seconds in one tick of pts."""
    return config.timebase or 1 / config.fps
