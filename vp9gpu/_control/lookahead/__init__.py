"""Planning with look-ahead: groups, their pyramids, and the quantisers that propagation sets."""
