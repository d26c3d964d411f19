"""What to tell someone who gives the command ffmpeg's flags."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile

#: By ffmpeg's names, without stream specifiers other than `:a` and `:s`. Those that are one of
#: our flags with a dash less need no entry.
_ADVICE = {
    "-i": "name the input without a flag, and the output with -o",
    "-c -codec -vcodec": "leave it out, as the codec is VP9",
    "-b -vb": "use --target-bitrate",
    "-maxrate": "use --target-bitrate with --crf, or with --end-usage=cbr",
    "-minrate": "use --end-usage=cbr",
    "-bufsize": "use --buf-sz, in milliseconds",
    "-q -qscale -qp -cq": "use --crf",
    "-qmin": "use --min-q",
    "-qmax": "use --max-q",
    "-g": "use --kf-max-dist",
    "-keyint_min": "use --kf-min-dist",
    "-deadline -quality": "use --good or --rt",
    "-speed -preset": "use --cpu-used",
    "-pass": "use --passes=2, which runs both",
    "-passlogfile": "use --fpf",
    "-level": "use --target-level",
    "-fs": "use --target-size",
    "-s -video_size": "use -w and -h",
    "-r -framerate": "use --vf=fps=N, or --fps for images",
    "-ss": "use --start",
    "-t -to": "use --end",
    "-frames -vframes": "use --limit, in frames",
    "-vf -filter -filter_complex -lavfi": "use --vf",
    "-pix_fmt": "use --bit-depth and --chroma; --alpha gives yuva420p",
    "-colorspace": "use --color-space",
    "-color_range": "use --color-range",
    "-f": "end the output's name in .webm, .mp4 or .ivf, or use --webm, --mp4 or --ivf",
    "-movflags -cues_to_front": "leave it out, as the index comes first; or use --fragmented",
    "-adaptation_sets -var_stream_map -master_pl_name": "use --ladder",
    "-seg_duration -hls_time": "use --kf-max-dist, in frames",
    "-an": "use --no-audio",
    "-sn": "use --no-subtitles",
    "-b:a -ab": "use --audio-bitrate",
    "-ac": "use --audio-channels",
    "-map": "use --audio-track",
    "-c:a -codec:a -acodec -ar": "leave it out, as the container decides",
    "-pattern_type -start_number": "leave it out, and name the images or their folder",
    "-v -loglevel -hide_banner -nostats": "use --quiet",
    "-vsync -fps_mode": "leave it out, as timestamps are kept; --vf=fps=N makes them even",
    "-aspect": "use --vf=setdar=16/9",
    "-force_key_frames": "use --kf-max-dist and --kf-min-dist",
    "-dash -dash_segment_type -hls_playlist_type -hls_segment_type -hls_list_size": "use --ladder",
    "-dn -map_metadata -map_chapters -c:s -codec:s -scodec -nostdin -strict": "leave it out",
    "-q:a -aq": "use --audio-bitrate",
    "-af -filter:a -metadata -loop -stream_loop -shortest -re -sseof -vn": "there is none like it",
    "-hwaccel": "leave it out; --device chooses the GPU that encodes",
}
ADVICE = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
#: Flags of ours too, and the values that show them to be meant as ffmpeg's.
_TELLING_VALUES = {
    "-b": r"[\d.]+[kKM]|\d{3,}",
    "-q": r"\d+",
    "-t": r"\d*[.:][\d.:]+|[\d.]+m?s|25[7-9]|2[6-9]\d|[3-9]\d\d|\d{4,}",
    "-v": r"quiet|panic|fatal|error|warning|info|verbose|debug",
}
_LEAST_DOUBTFUL_KBPS = 100_000


def ffmpeg_doubt(spelling: str | None, value: str) -> str | None:
    """A notice for a flag and a value that are valid here, but mean something else to ffmpeg."""
    if spelling == "-t":
        return f"-t {value} sets the threads, like --threads; for a duration, use --end"
    if spelling == "--target-bitrate" and value.isdecimal() and int(value) >= _LEAST_DOUBTFUL_KBPS:
        thousands = f"{int(value) / 1000:.10g}"
        return (
            f"{spelling} counts kbit/s, so {value} is {thousands}M; {value} bit/s is {thousands}k"
        )
    return None


def ffmpeg_advice(arguments: Sequence[str], ours: Collection[str]) -> str | None:
    """One line on all of ffmpeg's flags in a command line that has been refused."""
    found = {}
    for word, after in pairwise([*takewhile("--".__ne__, arguments), ""]):
        flag = word.partition("=")[0]
        is_ffmpegs = flag in _TELLING_VALUES and re.fullmatch(_TELLING_VALUES[flag], after)
        if flag in ours and not is_ffmpegs:
            continue
        name, _, specifier = flag.partition(":")
        if specifier.startswith(("a", "s")):
            name += f":{specifier[0]}"
        if name in ADVICE:
            found[flag] = ADVICE[name]
        elif name.startswith("-") and f"-{name}" in ours:
            found[flag] = f"use -{name}"
    if len(found) == 1:
        return "{} is ffmpeg's flag: {}".format(*found.popitem())
    each = "; ".join(f"{flag} ({advice})" for flag, advice in found.items())
    return f"these are ffmpeg's flags: {each}" if found else None
