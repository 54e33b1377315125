"""Makes a bundle: a folder of converted files and test data, to be judged on another machine."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
import secrets
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from kconform.checking.diagnosis.runner import Runner
from kconform.core.bundle import (
    FORMAT,
    MANIFEST,
    WRITTEN,
    BundledFile,
    Manifest,
    bundled_file,
    checksum,
    read_manifest,
)
from kconform.core.errors import InputError
from kconform.core.paths import PACKAGE
from kconform.core.result import Result
from kconform.core.route import BundleTarget, Check
from kconform.core.stack import Stack
from kconform.core.text import counting
from kconform.toolchains import TOOLCHAINS

#: The parts of the package that `verify.py` imports from. They are copied as they are.
_CODE = ("backends", "bundle", "core", "judge", "processes", "toolchains", "worker")
#: The size limit of the suite's bundle.
SUITE_BYTES = 50 * 10**6
#: The part of that limit which is kept for the code and the manifest.
_RESERVED_BYTES = 5 * 10**6


@dataclass(frozen=True)
class Bundled:
    """A summary of a finished bundle."""

    path: Path
    files: int
    size: int
    #: How many files had to stay out, to keep it within its limit.
    left_out: int = 0

    def __str__(self) -> str:
        more = f", and {self.left_out} more did not fit" if self.left_out else ""
        return (
            f"bundle: {counting(self.files, 'file')} in {decimal(self.size)}{more}; "
            f"on the other machine, run: python {shlex.quote(str(self.path / 'verify.py'))}"
        )


@dataclass(frozen=True)
class Bundler:
    """Collects a run's files in a draft folder beside `path`, until `finish` moves them there.

    Several processes may add to one draft.
    """

    path: Path
    #: Whether it is for a user's model, and not for the suite.
    own: bool
    #: Whether the rows that the user gave must stay out.
    private: bool = False

    @property
    def _draft(self) -> Path:
        whole = self.path.resolve()
        return whole.with_name(f".{whole.name}.partial")

    def require_free(self, inputs: Sequence[Path] = ()) -> None:
        """Raise unless the folder is new, empty, or a bundle that this run does not read."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"cannot write a bundle to {self.path}, which is not a folder")
        if not (self.path / MANIFEST).exists() and any(self.path.glob("*")):
            raise InputError(f"{self.path} holds other files; give --bundle a new or empty folder")
        earlier = {(self.path / name).resolve() for name in self._earlier()}
        for each in inputs:
            if any(path.is_relative_to(each.resolve()) for path in earlier):
                raise InputError(f"{each} is part of the bundle that this run would replace")

    @contextlib.contextmanager
    def drafting(self) -> Iterator[None]:
        """Create an empty draft folder for the block, and delete it afterwards."""
        shutil.rmtree(self._draft, ignore_errors=True)
        with self._writing():
            self._draft.mkdir(parents=True)
        try:
            yield
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)

    def add(self, check: Check, result: Result, runner: Runner, source: Any = None) -> str | None:
        """Write a check's converted file into the draft. Return why not, if that fails.

        `source` is the JSON from which `kconform import` can build the model again.
        """
        toolchain = TOOLCHAINS[check.route.toolchain]
        if toolchain.portable is None:
            return "it takes a whole framework to run it"
        named = {"case": result.case, "family": result.family, "route": result.route}
        about = {**named, "ops": result.ops, "options": result.options, "drawn": bool(result.drawn)}
        name = re.sub(r"[^\w-]", "_", result.route if self.own else f"{result.case}-{result.route}")
        if (self._draft / "models" / name / WRITTEN).exists():
            return None
        if source:
            about["source"] = self._store_source(source)
        file = self._written(check, name, runner)
        if isinstance(file, str):
            return file
        devices = [device.name for device in toolchain.devices]
        static = [device.name for device in toolchain.devices if device.static]
        if static and file.dynamic and not file.adapts:
            # For such a device, people convert their model at fixed sizes.
            devices = [device for device in devices if device not in static]
            fixed = replace(check, case=check.case.at_fixed_sizes())
            fixed_file = self._written(fixed, f"{name}-fixed", runner)
            if not isinstance(fixed_file, str):
                self._describe(fixed_file, about, static)
        self._describe(file, about, devices)
        return None

    def _written(self, check: Check, name: str, runner: Runner) -> BundledFile | str:
        """Have a worker write the check's file. Return its record, or why there is none."""
        portable = TOOLCHAINS[check.route.toolchain].portable
        assert portable is not None
        target = BundleTarget(str(self._draft), name, self.private, self.own, portable.examples)
        verdict = runner.run(replace(check, bundle=target)).verdict
        record = self._draft / "models" / name / WRITTEN
        if record.exists():
            return bundled_file(json.loads(record.read_bytes()))
        return verdict.findings[0].detail if verdict.findings else str(verdict.reason)

    def _describe(
        self, file: BundledFile, about: Mapping[str, Any], devices: Sequence[str]
    ) -> None:
        """Add `about` and the devices to the file's record in the draft."""
        described = asdict(replace(file, **about, devices=tuple(devices)))
        with self._writing():
            (self._draft / file.path).with_name(WRITTEN).write_text(json.dumps(described), "utf-8")

    def _store_source(self, source: Any) -> str:
        """Store a model's source in the draft, and return its path there."""
        text = json.dumps(source).encode()
        name = f"sources/{hashlib.sha256(text).hexdigest()[:16]}.json"
        with self._writing():
            (self._draft / "sources").mkdir(exist_ok=True)
            (self._draft / name).write_bytes(text)
        return name

    def finish(self, command: str, stack: Stack) -> Bundled | None:
        """Move the draft to `path`. If it has no file, return None and leave `path` as it is."""
        draft = self._draft
        records = sorted(draft.glob(f"models/*/{WRITTEN}"))
        files = [bundled_file(json.loads(record.read_bytes())) for record in records]
        # A run that was cut short may have left one without its description.
        parts = {file: list(self._parts(file)) for file in files if file.devices}
        kept = list(parts) if self.own else _within_the_limit(parts, draft)
        if not kept:
            return None
        with self._writing():
            names = sorted({*self._copy_code(), *(name for file in kept for name in parts[file])})
            checksums = {name: checksum(draft / name) for name in names}
            manifest = Manifest(secrets.token_hex(8), command, stack.versions, kept, checksums)
            (draft / MANIFEST).write_text(
                json.dumps({"format": FORMAT, **asdict(manifest)}), "utf-8"
            )
            self._remove_earlier()
            # The manifest comes first, so that a later run knows these files as its own.
            for name in (MANIFEST, *names):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft / name, self.path / name)
        size = sum((self.path / name).stat().st_size for name in (MANIFEST, *names))
        return Bundled(self.path, len(kept), size, len(parts) - len(kept))

    def _parts(self, file: BundledFile) -> Iterator[str]:
        """Yield the paths of all that the file needs in the bundle."""
        yield from filter(None, (file.data, file.source))
        for path in (self._draft / file.path).parent.rglob("*"):
            if path.is_file() and path.name != WRITTEN:
                yield path.relative_to(self._draft).as_posix()

    def _copy_code(self) -> Iterator[str]:
        """Copy `verify.py` and the modules that it needs into the draft, and yield their paths."""
        modules = (path for folder in _CODE for path in (PACKAGE / folder).rglob("*.py"))
        copies = {"verify.py": PACKAGE / "bundle" / "verify_main.py"}
        for path in (PACKAGE / "__init__.py", *modules):
            copies[f"kconform/{path.relative_to(PACKAGE).as_posix()}"] = path
        for name, path in copies.items():
            (self._draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self._draft / name)
            yield name

    def _earlier(self) -> list[str]:
        """Return the files that an earlier bundle at `path` lists, except any outside it."""
        if not (self.path / MANIFEST).exists():
            return []
        root = self.path.resolve()
        names = read_manifest(self.path).checksums
        return [name for name in names if (root / name).parent.resolve().is_relative_to(root)]

    def _remove_earlier(self) -> None:
        """Delete an earlier bundle's files. Files that somebody added to its folder stay."""
        for name in self._earlier():
            (self.path / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.path / folder).rmdir()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Turn an OSError in the block into an InputError that names the bundle."""
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write a bundle to {self.path}: {error.strerror}") from None


def _within_the_limit(parts: Mapping[BundledFile, Sequence[str]], draft: Path) -> list[BundledFile]:
    """Return as many files as fit into the suite's bundle, by taking the small ones first."""
    sizes = {name: (draft / name).stat().st_size for names in parts.values() for name in names}
    taken: set[str] = set()
    room = SUITE_BYTES - _RESERVED_BYTES
    kept = set()
    for file in sorted(parts, key=lambda file: sum(sizes[name] for name in parts[file])):
        if (more := sum(sizes[name] for name in set(parts[file]) - taken)) <= room:
            room -= more
            taken.update(parts[file])
            kept.add(file)
    return [file for file in parts if file in kept]
