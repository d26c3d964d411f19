"""Finding where an input's time starts again, as where two files were joined."""

import math

_STEP_BACK_SECONDS = 0.25
# In MPEG's streams a longer step forward is a new start too. A long step back looks like one
# there, since FFmpeg takes it for the wrap of their 33-bit clock.
_LONGEST_MPEG_GAP_SECONDS = 10


class Jumps:
    """Follows the times, in seconds, of the audio as it is read and the video as it is shown."""

    def __init__(self, format: str) -> None:
        self._longest_gap = _LONGEST_MPEG_GAP_SECONDS if format in ("mpegts", "mpeg") else math.inf
        self._video: float | None = None
        self._audio_since = math.inf
        self.audio_seconds = -math.inf

    def is_jump(self, before: float, now: float) -> bool:
        return not -_STEP_BACK_SECONDS <= now - before <= self._longest_gap

    def note_audio(self, seconds: float) -> None:
        if self.is_jump(self.audio_seconds, seconds):
            self._audio_since = seconds
        self.audio_seconds = seconds

    def restarts_video(self, seconds: float) -> bool:
        """A gap that the audio plays through is a real one."""
        before, self._video = self._video, seconds
        if before is None or not self.is_jump(before, seconds):
            return False
        middle = (before + seconds) / 2
        return not (seconds > before and self._audio_since < middle < self.audio_seconds)
