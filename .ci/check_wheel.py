"""Fails if a module, page, preset or weight of the source is not in the wheel. Setuptools leaves them out silently."""

import sys
import zipfile
from pathlib import Path

import tomli


def expected_names(source: Path) -> set[str]:
    folders = tomli.loads((source / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    return {
        f"{package.replace('.', '/')}/{path.relative_to(source / folder).as_posix()}"
        for package, folder in folders.items()
        for path in (source / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def main(source: Path, wheel: Path) -> None:
    expected = expected_names(source)
    with zipfile.ZipFile(wheel) as archive:
        missing = expected - set(archive.namelist())
    if missing:
        sys.exit(f"{wheel.name} lacks these; list them in pyproject.toml:\n" + "\n".join(sorted(missing)))
    print(f"{wheel.name} holds all {len(expected)} files, in {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
