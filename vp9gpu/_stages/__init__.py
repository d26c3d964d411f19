"""The host side of the kernels: their buffers, their jobs and their launches."""
