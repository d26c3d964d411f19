"""The patterns of temporal layers, which the planner follows and RTP describes."""

from typing import NamedTuple


class LayerFrame(NamedTuple):
    layer: int
    distance: int
    """How many frames back its nearest reference lies."""


LAYER_PATTERNS = {
    2: (LayerFrame(0, 2), LayerFrame(1, 1)),
    3: (LayerFrame(0, 4), LayerFrame(2, 1), LayerFrame(1, 2), LayerFrame(2, 1)),
}
"""By the number of layers: one period, from a frame of layer 0 on."""
