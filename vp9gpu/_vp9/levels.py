"""VP9's levels: what a decoder that claims one can be asked to do."""

from dataclasses import dataclass, replace
from fractions import Fraction

CPB_FRAMES = 4
"""So many successive frames, hidden ones too, must fit the coded picture buffer (CPB)."""


@dataclass(frozen=True)
class Level:
    number: int
    """Ten times the level, as containers and vpxenc have it."""
    max_sample_rate: int
    """Luma samples decoded in a second, those of hidden frames too."""
    max_picture_samples: int
    max_side: int
    max_kbps: int
    """The mean over the stream."""
    max_cpb_kbits: int
    min_compression_ratio: int
    max_log2_tile_columns: int
    min_altref_distance: int
    """Shown frames between two hidden ones."""
    reference_slots: int
    """How many of the eight slots the frames between two key frames may refresh."""

    def __str__(self) -> str:
        return f"level {self.number / 10:g}"

    def max_fps(self, width: int, height: int) -> Fraction:
        """What the frame rate leaves of this is the room for hidden frames."""
        return Fraction(self.max_sample_rate, width * height)


# fmt: off
LEVELS = {level.number: level for level in (
    Level(10,       829_440,     36_864,    512,     200,     400, 2, 0,  4, 8),
    Level(11,     2_764_800,     73_728,    768,     800,   1_000, 2, 0,  4, 8),
    Level(20,     4_608_000,    122_880,    960,   1_800,   1_500, 2, 0,  4, 8),
    Level(21,     9_216_000,    245_760,  1_344,   3_600,   2_800, 2, 1,  4, 8),
    Level(30,    20_736_000,    552_960,  2_048,   7_200,   6_000, 2, 2,  4, 8),
    Level(31,    36_864_000,    983_040,  2_752,  12_000,  10_000, 2, 2,  4, 8),
    Level(40,    83_558_400,  2_228_224,  4_160,  18_000,  16_000, 4, 2,  4, 8),
    Level(41,   160_432_128,  2_228_224,  4_160,  30_000,  18_000, 4, 2,  5, 6),
    Level(50,   311_951_360,  8_912_896,  8_384,  60_000,  36_000, 6, 3,  6, 4),
    Level(51,   588_251_136,  8_912_896,  8_384, 120_000,  46_000, 8, 3, 10, 4),
    Level(52, 1_176_502_272,  8_912_896,  8_384, 180_000,  90_000, 8, 3, 10, 4),
    Level(60, 1_176_502_272, 35_651_584, 16_832, 180_000,  90_000, 8, 4, 10, 4),
    Level(61, 2_353_004_544, 35_651_584, 16_832, 240_000, 180_000, 8, 4, 10, 4),
    Level(62, 4_706_009_088, 35_651_584, 16_832, 480_000, 360_000, 8, 4, 10, 4),
)}
# fmt: on

UNDEFINED = replace(LEVELS[62], number=0)
"""Of a stream that is beyond every level. It keeps what it can of the highest."""


def lowest_level(
    width: int, height: int, fps: Fraction, kbps: float = 0, log2_tile_columns: int = 0
) -> Level:
    for level in LEVELS.values():
        if (
            width * height <= level.max_picture_samples
            and max(width, height) <= level.max_side
            and fps <= level.max_fps(width, height)
            and kbps <= level.max_kbps
            and log2_tile_columns <= level.max_log2_tile_columns
        ):
            return level
    return UNDEFINED
