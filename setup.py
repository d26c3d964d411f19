"""What pyproject.toml cannot say: `cl/` is installed inside the package, and cffi builds the C."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["vp9gpu", "vp9gpu.*"]), "vp9gpu.cl"],
    package_dir={"vp9gpu": "vp9gpu", "vp9gpu.cl": "cl"},
    package_data={
        "vp9gpu": ["py.typed", "_known_answers.json"],
        "vp9gpu._vp9": ["tables.json"],
        "vp9gpu.cl": ["**/*.cl", "**/*.h"],
    },
    cffi_modules=["native/build.py:ffi"],
)
