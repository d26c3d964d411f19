"""A frame's side data, without the crash that PyAV's own accessor has."""

import threading
from typing import Any

import av
import av.filter

# A graph takes a millisecond to make, and each image of a sequence needs one.
_latest = threading.local()


def side_data_of(frame: av.VideoFrame) -> Any:
    """All but an ICC profile, whose name PyAV frees a second time once it has listed it.

    Only a filter can take it off. No pixel is copied.
    """
    kind = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
    # It is taken out meanwhile, so that an interrupt leaves no frame in it.
    graph = vars(_latest).pop(kind, None) or _without_profile(kind)
    graph.vpush(frame)
    side_data = graph.pull().side_data
    vars(_latest).clear()
    vars(_latest)[kind] = graph
    return side_data


def _without_profile(kind: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    filters = ("buffer", kind), ("sidedata", "delete:ICC_PROFILE"), ("buffersink", None)
    graph.link_nodes(*(graph.add(*each) for each in filters)).configure()
    return graph
