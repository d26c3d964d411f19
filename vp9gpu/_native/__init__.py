"""The C bitstream writer, through cffi."""

import os
import sys

# Python that starts in a clone imports the source, which lacks the installed C extension.
__path__ += [os.path.join(folder, "vp9gpu", "_native") for folder in sys.path]
