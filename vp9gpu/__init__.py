"""A VP9 encoder that runs on the GPU.

`encode` turns a file or a pipe into IVF, WebM or MP4. `write_video` and `Writer` do the same for
frames that a program makes. `Encoder` takes frames and returns packets, for live use.
`encode_many` encodes many files side by side.
"""

from typing import TYPE_CHECKING

from vp9gpu._errors import BitstreamError, ConfigError, DeviceError, Error, InputError, OutputError
from vp9gpu._threads import import_whole

if TYPE_CHECKING:
    from vp9gpu._batch.jobs import BatchJob, BatchResult
    from vp9gpu._batch.run import encode_many
    from vp9gpu._config import Config
    from vp9gpu._device import Device
    from vp9gpu._encoder import Encoder
    from vp9gpu._opencl.discovery import device_report, devices
    from vp9gpu._packet import Packet
    from vp9gpu._session.summary import Summary
    from vp9gpu._transcode import StreamInfo, encode
    from vp9gpu._write_video import write_video
    from vp9gpu._writer import Writer

__all__ = [
    "BatchJob",
    "BatchResult",
    "BitstreamError",
    "Config",
    "ConfigError",
    "Device",
    "DeviceError",
    "Encoder",
    "Error",
    "InputError",
    "OutputError",
    "Packet",
    "StreamInfo",
    "Summary",
    "Writer",
    "device_report",
    "devices",
    "encode",
    "encode_many",
    "write_video",
]

# Loaded on first use, so that importing the package loads neither NumPy nor OpenCL.
_MODULES = {
    "BatchJob": "_batch.jobs",
    "BatchResult": "_batch.jobs",
    "Config": "_config",
    "Device": "_device",
    "Encoder": "_encoder",
    "StreamInfo": "_transcode",
    "Packet": "_packet",
    "Summary": "_session.summary",
    "Writer": "_writer",
    "device_report": "_opencl.discovery",
    "devices": "_opencl.discovery",
    "encode": "_transcode",
    "encode_many": "_batch.run",
    "write_video": "_write_video",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_whole(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
