"""What can be made of each packet besides the output: --stats, --recon and --test-decode."""

import json
import logging
from typing import Any

import numpy as np

import vp9gpu
from vp9gpu._config import pixel_format_of

MAX_PSNR = 100.0

logger = logging.getLogger("vp9gpu")


class _Report:
    """A file that is flushed with each frame, so that it can be followed."""

    def __init__(self, path: str) -> None:
        self._name = "stdout" if path == "-" else path
        try:
            self._file = open(1 if path == "-" else path, "wb", closefd=path != "-")  # noqa: SIM115
        except OSError as error:
            raise self._error(error) from error

    def _error(self, cause: OSError) -> vp9gpu.OutputError:
        return vp9gpu.OutputError(f"cannot write {self._name}: {cause.strerror}")

    def _write(self, *pieces: bytes) -> None:
        try:
            self._file.writelines(pieces)
            self._file.flush()
        except OSError as error:
            raise self._error(error) from error

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            raise self._error(error) from error


class Stats(_Report):
    def add(self, packet: vp9gpu.Packet) -> None:
        row: dict[str, object] = {
            "frame": packet.frame_number,
            "pts": packet.pts,
            "type": "key" if packet.is_keyframe else "inter",
            "size": len(packet.data),
            "quantizer": packet.quantizer,
            "qindex": packet.qindex,
            "temporal_layer": packet.temporal_layer,
            "buffer_ms": round(packet.buffer_ms, 3),
            "encode_ms": round(packet.encode_ms, 3),
        }
        if packet.psnr is not None:
            row["psnr"] = round(min(packet.psnr, MAX_PSNR), 3)
        self._write(json.dumps(row).encode(), b"\n")


class Reconstruction(_Report):
    def __init__(self, path: str, config: vp9gpu.Config) -> None:
        super().__init__(path)
        rate = f"{config.fps.numerator}:{config.fps.denominator}"
        format = pixel_format_of(config)
        colours = format.chroma + (f"p{format.bit_depth}" if format.bit_depth > 8 else "")
        colours += "jpeg" * (colours == "420")
        self._header = (
            f"YUV4MPEG2 W{config.width} H{config.height} F{rate} Ip C{colours} "
            f"XCOLORRANGE={config.color_range.upper()}\n"
        ).encode()

    def add(self, packet: vp9gpu.Packet) -> None:
        assert packet.reconstruction is not None
        self._write(self._header, b"FRAME\n", *(plane.tobytes() for plane in packet.reconstruction))
        self._header = b""


class DecodeCheck:
    """Decodes with FFmpeg's own VP9 decoder, which shares no code with this encoder."""

    def __init__(self, *, fatal: bool) -> None:
        import av

        self._av = av
        self._decoder: Any = av.CodecContext.create("vp9", "r")
        self._decoder.thread_type = "SLICE"  # Frame threads would return each picture late.
        self._fatal = fatal
        self._has_failed = False

    def add(self, packet: vp9gpu.Packet) -> None:
        if self._has_failed or not (fault := self._fault(packet)):
            return
        self._has_failed = True
        message = f"frame {packet.frame_number} {fault}"
        if self._fatal:
            raise vp9gpu.BitstreamError(message)
        logger.warning("%s", message)

    def _fault(self, packet: vp9gpu.Packet) -> str | None:
        assert packet.reconstruction is not None
        try:
            frames = self._decoder.decode(self._av.Packet(packet.data))
        except self._av.FFmpegError as error:
            return f"does not decode: {error.strerror}"
        if len(frames) != 1:
            return f"decodes to {len(frames)} pictures"
        for name, plane, ours in zip("YUV", frames[0].planes, packet.reconstruction, strict=True):
            theirs = np.frombuffer(plane, ours.dtype).reshape(plane.height, -1)[:, : plane.width]
            if theirs.shape != ours.shape:
                return f"decodes to a {name} plane of {plane.width}x{plane.height}"
            if not np.array_equal(theirs, ours):
                row, column = np.argwhere(theirs != ours)[0]
                return (
                    f"differs from its reconstruction in {name} at x={column}, y={row}: "
                    f"decoded {theirs[row, column]}, reconstructed {ours[row, column]}"
                )
        return None
