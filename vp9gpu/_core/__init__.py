"""Streams: what moves their frames through planning, the device and the writer."""
