"""From packets to a container."""
