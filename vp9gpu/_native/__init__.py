"""The C bitstream writer, through cffi."""
