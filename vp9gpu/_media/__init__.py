"""What inputs and outputs have in common: files, and descriptions of video and sound."""
