import os
import signal
import sys
from pathlib import Path

TESTS = Path(__file__).parent
SUPPORT = str(TESTS / "support")

# The root is for `benchmarks`. It goes last, so that an installed vp9gpu is tested and not the
# bare source.
sys.path += [SUPPORT, str(TESTS.parent)]
# Only its own tests want the self-test. A change of bytes would have it fail all the others.
os.environ["VP9GPU_SELF_TEST"] = "0"
# NVIDIA's driver gets several queues, which an old PoCL would leave untested.
os.environ.setdefault("VP9GPU_ONE_QUEUE", "0")
# A shell starts its background jobs with this signal ignored, and tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Some tests run their own file as a script.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), SUPPORT)))
