"""Frames as callers hold them in host memory."""
