"""What to tell a user whose GPU OpenCL cannot see."""

from pathlib import Path

from vp9gpu import _system

INSTALL_POCL = "install PoCL (Debian and Ubuntu: pocl-opencl-icd; conda: pocl)"

_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"
_NVIDIA_ICD = (
    f"mkdir -p /etc/OpenCL/vendors && echo {_NVIDIA_LIBRARY} > /etc/OpenCL/vendors/nvidia.icd"
)


def driver_advice(*, cpu_too: bool, root: Path = Path("/")) -> list[str]:
    """Sentences on what is missing, judged by the device nodes and ICD files under `root`."""
    if _system.HAS_ICD_FILES:
        advice = [
            _nvidia_advice(root),
            "AMD: install ROCm's OpenCL runtime (rocm-opencl-runtime or rocm-opencl-icd).",
            "Intel: install the compute runtime (intel-opencl-icd).",
        ]
    else:
        advice = ["Install the graphics driver of the card's maker, which includes OpenCL."]
    if cpu_too:
        advice.append(f"To encode on the CPU, {INSTALL_POCL}.")
    return advice


def _nvidia_advice(root: Path) -> str:
    if not any(root.glob("dev/nvidiactl")):
        return (
            "NVIDIA: install the proprietary driver with its OpenCL library (nvidia-opencl-icd "
            "or libnvidia-compute), and start containers with --gpus all."
        )
    if not any(root.glob("etc/OpenCL/vendors/*nvidia*.icd")):
        return (
            "NVIDIA: the driver is loaded, but no ICD file names its OpenCL library, as is usual "
            f"in containers; run: {_NVIDIA_ICD}"
        )
    return (
        f"NVIDIA: the driver and its ICD file are there, but {_NVIDIA_LIBRARY} shows no GPU; check "
        "nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container's NVIDIA_DRIVER_CAPABILITIES "
        "include compute."
    )
