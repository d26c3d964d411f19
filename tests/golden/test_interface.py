"""Holds the functions, classes, flags and exit statuses to those of the last release.

The interface may grow, so all that is recorded must still hold, and additions pass. At a release,
record it with `python tests/golden/test_interface.py`: the record may then only gain.
"""

import contextlib
import dataclasses
import importlib
import inspect
import json
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import typing
from pathlib import Path

import pytest

import vp9gpu
import vp9gpu.rtp

RECORD = Path(__file__).with_name("interface.json")
COMMANDS = {"vp9gpu": "vp9gpu._cli.main", "vp9gpu-batch": "vp9gpu._cli.batch"}
PATIENCE = 600
"""Only ends a test that would hang; a first run may have to compile every kernel."""


def public_objects():
    """By dotted name: the modules' exports, and the members of those that are classes."""
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (vp9gpu, vp9gpu.rtp)
        for name in module.__all__
    }
    for path, owner in list(found.items()):
        if inspect.isclass(owner) and not issubclass(owner, Exception):
            for name, member in inspect.getmembers(owner):
                is_member = inspect.isroutine(member) or inspect.isdatadescriptor(member)
                if is_member and not name.startswith("_"):
                    found[f"{path}.{name}"] = member
    return found


def parameters(thing):
    is_exception = inspect.isclass(thing) and issubclass(thing, Exception)
    if is_exception or not callable(thing):
        return []
    return list(inspect.signature(thing).parameters.values())


def required(thing):
    return [
        each.name
        for each in parameters(thing)
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]


def promises(thing):
    """What a caller may rely on, each as a phrase."""
    if inspect.isclass(thing):
        yield "class"
        yield from class_promises(thing)
    elif callable(thing):
        yield "callable"
    else:
        yield "property" if inspect.isdatadescriptor(thing) else f"equals {thing!r}"
    for position, each in enumerate(parameters(thing)):
        if each.kind is each.VAR_KEYWORD:
            yield "takes any keyword"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"argument {position} is {each.name}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"keyword {each.name}"
        if each.default is not each.empty:
            yield f"{each.name} defaults to {each.default!r}"


def class_promises(owner):
    if issubclass(owner, Exception):
        yield from (f"is caught as {base.__name__}" for base in owner.__mro__[1:-1])
    if issubclass(owner, contextlib.AbstractContextManager):
        yield "context manager"
    if dataclasses.is_dataclass(owner):
        yield "frozen dataclass" if owner.__dataclass_params__.frozen else "dataclass"
        for field in dataclasses.fields(owner):
            yield f"field {field.name}"
            if field.default_factory is not dataclasses.MISSING:
                yield f"field {field.name} starts as {field.default_factory()!r}"
    if owner is vp9gpu.Summary:
        psnr, _ = typing.get_args(typing.get_type_hints(owner)["psnr"])
        yield f"psnr unpacks to {', '.join(psnr._fields)}"
    if owner is vp9gpu.rtp.Packetizer:
        attributes = dir(owner(vp9gpu.Config(width=8, height=8)))
        yield from (f"attribute {name}" for name in attributes if not name.startswith("_"))


def flags_of(command):
    groups = importlib.import_module(COMMANDS[command]).GROUPS
    return {flag.name: flag for group in groups.values() for flag in group}


def parser_of(command):
    return importlib.import_module(COMMANDS[command]).make_parser()


def effects(parser, words):
    """The keywords and the command's own options that the words set, as text."""
    options = vars(parser.parse(words))
    found = options.pop("settings") | {
        name: value for name, value in options.items() if value and name != "ignored"
    }
    return [f"{name}={value!r}" for name, value in found.items()]


def flag_promises(parser, flag):
    yield from (f"is spelt {name}" for name in flag.names)
    yield "takes a value" if flag.value else "takes no value"
    if flag.setting:
        defaults = {
            each.name: each.default
            for thing in (vp9gpu.Config, vp9gpu.encode, vp9gpu.encode_many)
            for each in parameters(thing)
            if each.default is not each.empty
        }
        default = (defaults | parser.parse([]).settings).get(flag.setting)
        yield f"{flag.setting} defaults to {default!r}"
    elif flag.kind.value in ("honoured", "own"):
        default = getattr(parser.parse([]), flag.name.lstrip("-").replace("-", "_"))
        yield "is on by default" if default else "is off by default"


def examples(flag):
    """Command lines with each choice, or with each end of the range, and with each spelling."""
    if not flag.value:
        return flag.names
    if "|" in flag.value.metavar:
        values = flag.value.metavar.split("|")
    elif ends := re.fullmatch(r"an integer from (\S+) to (\S+)", flag.value.allowed):
        values = [*map(str, flag.neutral), *ends.groups()]
    else:
        values = {"N/D": ["25", "29.97", "30000/1001", "24:1"], "LIST": ["0,name"], "S": ["2.5"]}
        values = values.get(flag.value.metavar, ["1", "name"])
    spaced = [f"{name} {values[0]}" for name in flag.names]
    return [*spaced, *(f"{flag.name}={value}" for value in values[1:])]


def accepted_lines(command):
    parser, lines = parser_of(command), {}
    for flag in flags_of(command).values():
        for line in examples(flag):
            try:
                lines[line] = effects(parser, line.split())
            except vp9gpu.ConfigError:
                continue  # What is refused may come to be accepted.
    return lines


# Each is a command line, and the signal that it gets once it has said something about its work.
RUNS = {
    "done": ("vp9gpu good.y4m -o out.webm", None),
    "help": ("vp9gpu --help", None),
    "version": ("vp9gpu --version", None),
    "a flag with a notice": ("vp9gpu good.y4m -o out.ivf --noise-sensitivity=1", None),
    "no input": ("vp9gpu", None),
    "an unknown flag": ("vp9gpu good.y4m -o out.webm --no-such-flag", None),
    "a value out of range": ("vp9gpu good.y4m -o out.webm --min-q=64", None),
    "values that clash": ("vp9gpu good.y4m -o out.webm --min-q=9 --max-q=8", None),
    "a refused flag": ("vp9gpu good.y4m -o out.webm --codec=vp8", None),
    "a missing input": ("vp9gpu missing.y4m -o out.webm", None),
    "a broken input": ("vp9gpu bad.y4m -o out.webm", None),
    "an output that cannot be written": ("vp9gpu good.y4m -o good.y4m/out.webm", None),
    "an unknown device": ("vp9gpu good.y4m -o out.webm --device=no-such-device", None),
    "SIGINT": ("vp9gpu long.yuv -w 32 -h 16 -o out.ivf", signal.SIGINT),
    "SIGTERM": ("vp9gpu long.yuv -w 32 -h 16 -o out.ivf", signal.SIGTERM),
    "batch: done": ("vp9gpu-batch good.y4m --out-dir out", None),
    "batch: help": ("vp9gpu-batch --help", None),
    "batch: no folder": ("vp9gpu-batch good.y4m", None),
    "batch: an unknown flag": ("vp9gpu-batch good.y4m --out-dir out --no-such-flag", None),
    "batch: one job fails": ("vp9gpu-batch good.y4m bad.y4m --out-dir out", None),
    "batch: SIGINT": ("vp9gpu-batch bad.y4m long.yuv -w 32 -h 16 --out-dir out", signal.SIGINT),
    "batch: SIGTERM": ("vp9gpu-batch bad.y4m long.yuv -w 32 -h 16 --out-dir out", signal.SIGTERM),
}


def exit_status(name, folder):
    """Runs the installed command."""
    (folder / "good.y4m").write_bytes(b"YUV4MPEG2 W32 H16 F30:1\nFRAME\n" + bytes(768))
    (folder / "bad.y4m").write_bytes(b"YUV4MPEG2 nonsense\n")
    with (folder / "long.yuv").open("wb") as file:
        file.truncate(768 << 20)  # A million frames, which take no room on the disk.
    line, number = RUNS[name]
    program, *words = line.split()
    command = [Path(sysconfig.get_path("scripts"), program), *words]
    quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, **quiet) as process:
        try:
            if number:
                assert any(b"32x16" in said or b"bad.y4m" in said for said in process.stderr)
                process.send_signal(number)
            assert b"Traceback" not in process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    return process.returncode


def record():
    statuses = {}
    for name in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            statuses[name] = exit_status(name, Path(folder))
    objects = public_objects()
    sections = {
        "objects": {path: list(promises(thing)) for path, thing in objects.items()},
        "required": {path: required(thing) for path, thing in objects.items() if callable(thing)},
        "statuses": statuses,
    }
    for command in COMMANDS:
        parser, flags = parser_of(command), flags_of(command)
        sections[f"{command} flags"] = {
            name: list(flag_promises(parser, flag)) for name, flag in flags.items()
        }
        sections[f"{command} lines"] = accepted_lines(command)
    parts = []
    for title, section in sections.items():
        rows = (f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
        parts.append(f'  "{title}": {{\n' + ",\n".join(rows) + "\n  }")
    RECORD.write_text("{\n" + ",\n".join(parts) + "\n}\n")


@pytest.fixture(scope="module")
def released():
    return json.loads(RECORD.read_text())


def assert_kept(recorded, found):
    """Both map a name to its promises."""
    broken = [f"{name} is gone" for name in recorded if name not in found]
    for name in recorded.keys() & found.keys():
        broken += [f"{name}: no longer '{it}'" for it in recorded[name] if it not in found[name]]
    assert recorded
    assert not broken, "\n".join(sorted(broken))


def test_functions_and_classes_keep_their_promises(released):
    found = {path: list(promises(thing)) for path, thing in public_objects().items()}
    assert_kept(released["objects"], found)


def test_no_call_needs_a_new_argument(released):
    objects = public_objects()
    for path, before in released["required"].items():
        assert set(required(objects[path])) <= set(before), path


@pytest.mark.parametrize("command", COMMANDS)
def test_flags_keep_their_spellings_and_defaults(command, released):
    parser, flags = parser_of(command), flags_of(command)
    found = {name: list(flag_promises(parser, flag)) for name, flag in flags.items()}
    assert_kept(released[f"{command} flags"], found)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_lines_keep_their_meaning(command, released):
    parser, lines = parser_of(command), released[f"{command} lines"]
    assert_kept(lines, {line: effects(parser, line.split()) for line in lines})


@pytest.mark.parametrize("name", RUNS)
def test_the_exit_status_is_as_released(name, released, tmp_path):
    assert exit_status(name, tmp_path) == released["statuses"][name]


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "vp9gpu", "--version"], capture_output=True)
    assert (done.returncode, done.stdout.split()[:1]) == (0, [b"vp9gpu"])


if __name__ == "__main__":
    record()
    print(f"recorded the interface of {Path(vp9gpu.__file__).parent}")
