"""Encodes frames, and holds both decoders against the encoder's own reconstruction."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from writer_frames import z_order
from writer_meaning import decode_with

from vp9gpu import Config, Encoder
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const
from vp9gpu._vp9.superblock import superblock_dtype
from vp9gpu._vp9.tables import table

DECODERS = ("libvpx-vp9", "vp9")
SPEEDS = range(5, 10)
SUPERBLOCK = superblock_dtype(PixelFormat())
UNIT_AT_Z = np.argsort([z_order(*unit) for unit in np.ndindex(const.SB_UNITS, const.SB_UNITS)])


def fixed(quantizer):
    return {"min_q": quantizer, "max_q": quantizer}


def encoder_for(frames, **settings):
    height, width = frames[0][0].shape
    return Encoder(Config(width=width, height=height, **settings))


def feed(encoder, frames):
    return [packet for frame in frames for packet in encoder.encode(frame)]


def encode(frames, keyframes=(), flushes=(), **settings):
    with encoder_for(frames, **settings) as encoder:
        packets = []
        for number, frame in enumerate(frames):
            packets += encoder.encode(frame, keyframe=number in keyframes)
            if number in flushes:
                packets += encoder.flush()
        return packets + encoder.flush()


def payloads(packets):
    return [packet.data for packet in packets]


def assert_same_planes(found, expected, what):
    for name, own, other in zip("YUV", found, expected, strict=True):
        assert own.shape == other.shape, f"{what}, plane {name}: {own.shape}, not {other.shape}"
        if len(wrong := np.argwhere(own != other)):
            y, x = wrong[0]
            raise AssertionError(
                f"{what}, plane {name}, x={x}, y={y}: {own[y, x]}, not {other[y, x]}"
                f" ({len(wrong)} samples differ)"
            )


def assert_decodes(packets):
    assert packets
    for decoder in DECODERS:
        for packet, picture in zip(packets, decode_with(decoder, payloads(packets)), strict=True):
            what = f"{decoder}, frame {packet.frame_number}"
            assert_same_planes(picture, packet.reconstruction, what)


def round_trip(frames, keyframes=(), flushes=(), **settings):
    """The packets, once their pictures and their reported errors have proved right."""
    packets = encode(frames, keyframes, flushes, reconstruction=True, psnr=True, **settings)
    if not settings.get("drop_frame_pct"):
        assert [packet.frame_number for packet in packets] == list(range(len(frames)))
    assert_decodes(packets)
    for packet in packets:
        pairs = zip(packet.reconstruction, frames[packet.frame_number], strict=True)
        assert packet.squared_error == tuple(((a.astype(int) - b) ** 2).sum() for a, b in pairs)
    return packets


class WrittenFrame:
    """A copy of what the writer was given for one frame."""

    def __init__(self, geometry, header, bands):
        self.header, self._superblocks, records = header, [], []
        for rows, data in bands:
            head, tail = np.split(np.array(data), [rows * geometry.sbs_wide * SUPERBLOCK.itemsize])
            records.append(head.view(SUPERBLOCK))
            self._superblocks += [(record, tail.view(np.int16)) for record in records[-1]]
        side = const.SB_UNITS
        blocks = np.concatenate([each["blocks"] for each in records])
        units = blocks.reshape(-1, geometry.sbs_wide, side, side).swapaxes(1, 2)
        units = units.reshape(-1, geometry.sbs_wide * side)
        self.units = units[: geometry.units_high, : geometry.units_wide].ravel()
        """A `Block` for each unit of the grid."""

    def luma_levels(self):
        """Each coded luma transform block's type, and its levels as a square."""
        return ((kind, square) for _, _, kind, square in self.placed_luma_levels())

    def placed_luma_levels(self):
        """The same, after the index of its superblock and of its first cell there."""
        for index, (record, levels) in enumerate(self._superblocks):
            start = int(record["first_level"])
            for cell in np.flatnonzero(record["eobs"][: const.SB_LUMA_CELLS]):
                block = record["blocks"][UNIT_AT_Z[cell // 4]]
                n, eob, kind = 4 << int(block["tx_size"]), int(record["eobs"][cell]), 0
                if block["reference"] == const.REF_INTRA and n < 32:
                    kind = table("mode2txfm_map")[block["y_modes"][cell % 4]]
                scan = table(f"{('default', 'row', 'col', 'default')[kind]}_scan_{n}x{n}")
                square = np.zeros((n, n), int)
                square.flat[scan[:eob]] = levels[start : start + eob]
                start += eob
                yield index, cell, kind, square


@contextmanager
def written_frames(width, height):
    """Collects a `WrittenFrame` for each frame that is encoded meanwhile."""
    submit, written = BitstreamWriter.submit, []

    def spy(writer, header, bands, measure_only=False):
        if not measure_only:
            written.append(WrittenFrame(Geometry(width, height), header, bands))
        submit(writer, header, bands, measure_only=measure_only)

    with mock.patch.object(BitstreamWriter, "submit", spy):
        yield written
