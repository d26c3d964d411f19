"""Rate control: quantiser steps from a bitrate, a buffer or a level of quality."""
