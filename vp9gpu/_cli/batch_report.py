"""A batch's JSON report, which also tells later runs which input each output came from."""

import dataclasses
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import vp9gpu
from vp9gpu import _system
from vp9gpu._batch import records
from vp9gpu._media.playlists import parts_of_file

Jobs = Sequence[tuple[Path, Path]]


class Report:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = b""
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    self._text = _locked_text(file, shared=True)
        self._source_of = self._sources(self._text)

    def _key(self, output: Path | str) -> str:
        """Relative to the report, so that a folder can move with its report."""
        return os.path.relpath(os.path.realpath(output), os.path.realpath(self._path.parent))

    def _sources(self, text: bytes) -> dict[str, str]:
        """Of the outputs that are still there. What is not a report tells nothing."""
        try:
            return {
                output: os.fspath(source)
                for output, source in dict(json.loads(text)["sources"]).items()
                if os.path.exists(self._path.parent / output)
            }
        except (ValueError, LookupError, TypeError):
            return {}

    def has_output(self, path: Path) -> bool:
        """Whether an earlier run made this file."""
        return self._key(path) in self._source_of

    def restore_records(self, jobs: Jobs) -> None:
        """Most ways to copy a folder lose its outputs' extended attributes, but keep its report."""
        kept = _records(self._text)
        for _, destination in jobs:
            if stored := kept.get(self._key(destination)):
                records.restore(stored, destination)

    def check_owners(self, jobs: Jobs) -> None:
        """Raises where a job would be skipped for, or replace, another input's output."""
        for source, destination in jobs:
            record = records.read(destination)
            owner = record.source if record else self._source_of.get(self._key(destination))
            if owner and records.are_two_files(owner, source):
                raise vp9gpu.ConfigError(
                    f"{str(source)!r} would become {str(destination)!r}, which was made from "
                    f"{owner!r}; give another --out-dir, or --overwrite"
                )

    def check_place(self, jobs: Jobs) -> None:
        """Fails now, and not after hours of encoding."""
        report, target = self._path, Path(os.path.realpath(self._path))
        taken = {os.path.realpath(path) for job in jobs for path in job}
        if str(target) in taken.union(*(parts_of_file(source) for source, _ in jobs)):
            raise vp9gpu.ConfigError(f"the report {str(report)!r} is also an input or an output")
        nearest = next(path for path in (report, *target.parents) if os.path.exists(path))
        if os.path.isdir(nearest) == (nearest is report) or not os.access(nearest, os.W_OK):
            kind = "file" if nearest is report else "folder"
            raise self._error(f"{str(nearest)!r} is not a writable {kind}")

    def write(self, results: Sequence["vp9gpu.BatchResult"], seconds: float) -> None:
        """Keeps what other batches have written since this one started."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            is_regular = self._path.is_file() or not self._path.exists()
            with self._path.open("a+b" if is_regular else "wb") as file:
                found = _locked_text(file, shared=False) if is_regular else b""
                text = json.dumps(self._merged(found, results, seconds), indent=2) + "\n"
                if is_regular:
                    file.truncate(0)
                file.write(text.encode())
        except OSError as error:
            raise self._error(error.strerror) from error

    def _merged(
        self, found: bytes, results: Sequence["vp9gpu.BatchResult"], seconds: float
    ) -> dict[str, Any]:
        sources = self._source_of | self._sources(found)
        kept = {key: record for key, record in _records(found).items() if key in sources}
        for job in results:
            # A skipped output may be from a run that was killed before its report.
            record = records.read(job.destination) if job.status in ("done", "skipped") else None
            if record:
                kept[self._key(job.destination)] = record._asdict()
            if record or job.status == "done":
                source = record.source if record else os.path.realpath(job.source)
                sources[self._key(job.destination)] = source
        others = _rows(found) if found != self._text else {}
        rows = []
        for job in results:
            theirs = others.pop(job.destination, {})
            has_figures = job.status == "skipped" and theirs.get("status") == "done"
            rows.append(theirs if has_figures else dataclasses.asdict(job))
        rows += others.values()
        return {"seconds": seconds, "jobs": rows, "sources": sources, "records": kept}

    def _error(self, cause: str | None) -> vp9gpu.OutputError:
        return vp9gpu.OutputError(f"cannot write the report {str(self._path)!r}: {cause}")


def _locked_text(file: IO[bytes], *, shared: bool) -> bytes:
    with suppress(OSError):  # Some file systems have no locks.
        _system.lock(file, shared=shared)
    file.seek(0)
    return file.read()


def _records(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text)["records"])
    except (ValueError, LookupError, TypeError):
        return {}


def _rows(text: bytes) -> dict[str, dict[str, Any]]:
    try:
        return {row["destination"]: row for row in json.loads(text)["jobs"]}
    except (ValueError, LookupError, TypeError):
        return {}
