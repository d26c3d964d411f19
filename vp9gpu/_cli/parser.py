"""From a command line to the keywords of `vp9gpu.encode`, and from their errors back to flags."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from vp9gpu import ConfigError
from vp9gpu._cli.ffmpeg_flags import ffmpeg_advice, ffmpeg_doubt
from vp9gpu._cli.flags import FLAGS, TEMPORAL_FILTER, WITH_LOOKAHEAD, Class, Flag
from vp9gpu._media.image_names import is_image
from vp9gpu._modes import AUTO, stays_live


class Parser(argparse.ArgumentParser):
    """Its result has `settings`, the flags `ignored`, and an attribute for each other flag."""

    def __init__(self, groups: Mapping[str, Sequence[Flag]], **keywords: Any) -> None:
        super().__init__(add_help=False, allow_abbrev=False, **keywords)
        self.doubts: dict[str, str] = {}
        """Notices on the last line's flags that were accepted, but may be meant as ffmpeg's."""
        self._names = {name for flags in groups.values() for flag in flags for name in flag.names}
        for title, flags in groups.items():
            group = self.add_argument_group(title)
            for flag in flags:
                is_listed = flag.kind in (Class.HONOURED, Class.OWN)
                group.add_argument(
                    *flag.names,
                    action=_Apply,
                    const=flag,
                    nargs=None if flag.value else 0,
                    metavar=flag.value.metavar if flag.value else None,
                    help=flag.help if is_listed else argparse.SUPPRESS,
                )

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        self.doubts.clear()
        try:
            return self._parse(arguments)
        except ConfigError as error:
            if advice := ffmpeg_advice(arguments, self._names):
                raise ConfigError(advice) from None
            for word in arguments:  # argparse takes -hls_flags for -h and a value.
                is_quoted = any(repr(word[cut:]) in str(error) for cut in range(2, len(word)))
                if is_quoted and re.fullmatch(r"-[a-z][a-z_:]+(:\d+)?", word):
                    raise self._not_a_flag(word) from None
            raise

    def _not_a_flag(self, word: str) -> ConfigError:
        return ConfigError(f"{word.partition('=')[0]} is not a flag; see {self.prog} --help")

    def _parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_args(
            arguments, argparse.Namespace(settings={}, ignored={})
        )
        if unknown:
            flags = [word for word in unknown if word.startswith("-") and word != "-"]
            if flags:
                raise self._not_a_flag(flags[0])
            if not all(map(is_image, images := [getattr(options, "input", None) or "", *unknown])):
                lacks_output = getattr(options, "output", "") is None
                hint = "the output follows -o" if lacks_output else "only images make a sequence"
                self.error(f"{unknown[0]} is one input too many; {hint}")
            options.input = images
        if options.settings.get("max_q") == 0:  # Scripts for vpxenc ask for lossless this way.
            options.settings.setdefault("lossless", 1)
        has_quality = options.settings.get("rate_control") in ("cq", "q")
        if "cq_level" in options.settings and "crf" in options.settings:
            options.ignored["--cq-level"] = "--crf sets the quality"
        elif "cq_level" in options.settings and not has_quality:
            options.ignored["--cq-level"] = "it needs --end-usage=cq or q"
        _choose_mode(options)
        return options

    def error(self, message: str) -> NoReturn:
        is_argparses = message.startswith("argument ")
        raise ConfigError(f"{message}; see {self.prog} --help" if is_argparses else message)


def _choose_mode(options: argparse.Namespace) -> None:
    """Where no flag settles it, the source does."""
    settings = options.settings
    if options.rt or options.deadline == 1:
        settings.setdefault("lookahead", 0)
    elif options.good or options.best or options.deadline is not None:
        settings.setdefault("lookahead", AUTO)
    is_live = stays_live(settings)
    has_lookahead = not is_live and (
        settings.get("passes") == 2 or settings.keys() & {"lookahead", "crf", "target_size"}
    )
    for name, why in list(options.ignored.items()):
        if why in (WITH_LOOKAHEAD, TEMPORAL_FILTER):
            is_on = getattr(options, name[2:].replace("-", "_"))
            if (has_lookahead and why == WITH_LOOKAHEAD) if is_on else is_live:
                del options.ignored[name]  # It asks for what happens anyway.


class _Apply(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        options: argparse.Namespace,
        text: Any,
        option_string: str | None = None,
    ) -> None:
        flag: Flag = self.const
        value = flag.constant
        if flag.value:
            try:
                value = flag.value.parse(text)
            except ValueError:
                parser.error(f"{flag.name} is {text!r}, but must be {flag.value.allowed}")
            assert isinstance(parser, Parser)
            parser.doubts.pop(flag.name, None)
            if doubt := ffmpeg_doubt(option_string, text):
                parser.doubts[flag.name] = doubt
        if value in flag.neutral:
            options.ignored.pop(flag.name, None)
        elif flag.kind is Class.REFUSED:
            given = f"{flag.name}={text}" if flag.value else flag.name
            parser.error(f"{given} is not supported: {flag.help}")
        elif flag.kind is Class.NOTICE:
            options.ignored[flag.name] = flag.help
            setattr(options, self.dest, value)
        elif flag.setting:
            options.settings[flag.setting] = value
        else:
            setattr(options, self.dest, value)


def ignored_notice(ignored: Mapping[str, str]) -> str:
    """One line for all the flags that have no effect, grouped by the reason."""
    by_reason: dict[str, list[str]] = {}
    for name, why in ignored.items():
        by_reason.setdefault(why, []).append(name)
    return "ignoring " + "; ".join(f"{', '.join(n)} ({why})" for why, n in by_reason.items())


def in_flag_terms(message: str) -> str:
    """A message about a setting, with the flag's name for the keyword's."""
    switches = ("alpha", "fragmented")
    names = {f.setting: f.name for f in FLAGS if f.setting and (f.value or f.setting in switches)}
    pattern = (
        r"^\w+(?= is .*, but must be| needs | gives the sizes| -?\d+ is slower| is ignored)"
        r"|(?<=0 to )\w+(?=, which)|(?<=lower )(?:lookahead|audio_bitrate)"
        r"|(?:(?<=give )|(?<=\d and ))"
        r"(?:\w+_depth|audio_bitrate|chroma|color_(?:space|range)|profile)(?==|$)"
    )
    return re.sub(pattern, lambda match: names.get(match[0], match[0]), message)
