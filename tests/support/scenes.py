"""Synthetic video, as lists of (y, u, v) planes.

All of it is integer arithmetic on NumPy's frozen generator, so it is the same on every machine.
"""

import numpy as np

PERIOD = 256
"""Textures repeat after this many samples."""


def planes(luma, u=None, v=None):
    """A frame from full-size planes; the chroma follows the luma unless it is given."""
    u, v = (luma if u is None else u), (255 - luma if v is None else v)
    return tuple(np.clip(p, 0, 255).astype(np.uint8) for p in (luma, u[::2, ::2], v[::2, ::2]))


def texture(seed, roughness=1, period=PERIOD):
    """Blobs of several sizes with some hard outlines, which wrap around."""
    rng, total = np.random.RandomState(seed), 128
    for radius, weight in ((16, 24), (4, 6), (1, roughness)):
        octave = rng.randint(-128, 128, (period, period))
        for axis in (0, 1, 0, 1):
            octave = sum(np.roll(octave, shift, axis) for shift in range(-radius, radius + 1))
        total = total + octave * weight // (2 * (2 * radius + 1) ** 4)
    return np.clip(total + 24 * (total > 140), 0, 255)


def window(surface, width, height, left, top):
    """A part of a texture. Its corner is in quarter samples."""
    (x, across), (y, down) = divmod(left, 4), divmod(top, 4)
    rows, columns = np.arange(y, y + height + 1), np.arange(x, x + width + 1)
    part = surface[np.ix_(rows % len(surface), columns % len(surface))]
    part = (4 - across) * part[:, :-1] + across * part[:, 1:]
    return ((4 - down) * part[:-1] + down * part[1:] + 8) >> 4


def moving(width, height, count, seed=0, grain=2):
    """A slow pan behind boxes that each go their own way, a patch that is always new, and grain."""
    rng = np.random.RandomState(seed)
    ground, cloth, tint = texture(seed), texture(seed + 1000, 3), texture(seed + 2000, 0)
    boxes = [
        (rng.randint(0, (width, height)), rng.randint(12, 44, 2), rng.randint(-14, 15, 2))
        for _ in range(2 + min(width * height // 6000, 8))
    ]
    y, x = np.mgrid[:height, :width]
    frames = []
    for number in range(count):
        luma, colour = (window(s, width, height, 5 * number, -2 * number) for s in (ground, tint))
        for start, size, speed in boxes:
            left, top = 4 * start + speed * number
            inside = ((x - left // 4) % width < size[0]) & ((y - top // 4) % height < size[1])
            shown = window(cloth, width, height, -left, -top)
            luma, colour = np.where(inside, shown, luma), np.where(inside, shown, colour)
        slope = rng.randint(-3, 4, 2)
        patch = (x // 24 == 1) & (y // 24 == 1)
        stripes = rng.randint(40, 160) + (slope[0] * x + slope[1] * y) // 12 % 2 * 50
        luma = np.where(patch, stripes, luma) + rng.randint(-grain, grain + 1, luma.shape)
        frames.append(planes(luma, 64 + colour // 2, 192 - colour // 2))
    return frames


def pan(width, height, corners, seed=0, period=PERIOD):
    """One texture, seen from each of the corners, which are in whole samples."""
    surface = texture(seed, 2, period)
    return [planes(window(surface, width, height, 4 * x, 4 * y)) for x, y in corners]


def noise(width, height, count, seed=0):
    rng = np.random.RandomState(seed)
    return [planes(*rng.randint(0, 256, (3, height, width))) for _ in range(count)]


def flat(width, height, values):
    return [planes(np.full((height, width), value)) for value in values]


def chequers(width, height, sides, seed=0):
    """For each side, black and white squares at random and then their negative."""
    rng, frames = np.random.RandomState(seed), []
    y, x = np.mgrid[:height, :width]
    for side in sides:
        luma = 255 * rng.randint(0, 2, (height, width))[y // side, x // side]
        frames += [planes(luma), planes(255 - luma)]
    return frames


def screen(width, height, count, seed=0):
    """Lines of glyphs that rest and scroll in turn, under a bar that stays."""
    rng = np.random.RandomState(seed)
    glyphs = np.pad(rng.randint(0, 2, (20, 7, 5)), ((0, 0), (2, 3), (1, 2)))
    text = glyphs[rng.randint(0, 20, (height // 12 + count + 1, width // 8 + 1))]
    page = 250 - 240 * np.hstack(np.hstack(text))[:, :width]
    frames = []
    for number in range(count):
        luma = page[number // 2 * 7 :][:height].copy()
        luma[:10] = 90
        frames.append(planes(luma, np.where(luma == 90, 200, 128), np.full_like(luma, 128)))
    return frames


def dissolve(first, second):
    """From one clip into another of the same length."""
    last = len(first) - 1
    return [
        tuple(
            ((a.astype(int) * (last - number) + b.astype(int) * number) // last).astype(np.uint8)
            for a, b in zip(*pair, strict=True)
        )
        for number, pair in enumerate(zip(first, second, strict=True))
    ]


def halved(frames, pixel_format):
    """Half as wide and high, which leaves the chroma all its detail, in another pixel format."""
    across, down = (1 << shift for shift in pixel_format.subsampling)
    most = pixel_format.max_sample

    def convert(luma, *chroma):
        sums = luma.reshape(len(luma) // 2, 2, -1, 2).sum(axis=(1, 3), dtype=int)
        parts = [sums, *(4 * plane[::down, ::across].astype(int) for plane in chroma)]
        return tuple((part * most // (4 * 255)).astype(pixel_format.dtype) for part in parts)

    return [convert(*frame) for frame in frames]
