"""Facts of the format, and the records that Python shares with OpenCL and C."""
