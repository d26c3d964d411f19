"""One input's way to one output: its options, its loop and its summary."""
