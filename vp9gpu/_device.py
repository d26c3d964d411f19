"""What is known of an OpenCL device, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    """An OpenCL device. `index` is its place in `devices()`."""

    index: int
    name: str
    vendor: str
    platform: str
    driver: str
    is_gpu: bool
    compute_units: int
    memory_bytes: int

    def __str__(self) -> str:
        return f"{self.name} ({'GPU' if self.is_gpu else 'CPU, not a GPU'})"
