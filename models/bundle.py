"""Model bundles: a folder of data, with `manifest.json`, treelite checkpoints and any ONNX graphs."""

import hashlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import treelite
from pydantic import Field
from pydantic_core import to_json

from skyground.configs.loading import Section, validate
from skyground.configs.settings import DEPLOYMENT_TABLES, FeatureGroup, Settings, load_preset
from skyground.errors import ModelError, OutputError
from skyground.models.encoder import WEIGHTS, EncoderSpec
from skyground.models.kinds import CLASSES_AS_KINDS, Kinds
from skyground.models.migration import from_format_1, from_format_2, with_todays_columns
from skyground.models.trees import schema
from skyground.models.trees.classifier import Trees

FORMAT = 3
SHIPPED_MOTION = WEIGHTS / "motion/moving.tl"
_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 16 * 2**20  # bytes
_CHECKPOINTS = ("main.tl", "sub_vertical.tl", "homogeneity.tl")

# Treelite keeps its format within a major version, and Python 3.10 has only older releases than wrote the weights.
warnings.filterwarnings("ignore", ".*originated from a newer Treelite", module="treelite")


class _Manifest(Section):
    format: int
    settings: dict[str, Any]  # all but the DEPLOYMENT_TABLES
    groups: tuple[FeatureGroup, ...]
    columns: tuple[str, ...]
    temperature: float = Field(gt=0)
    encoder: EncoderSpec | None
    motion: Path
    sha256: dict[str, str]  # of every other file, by its path from the bundle


@dataclass(frozen=True, eq=False)
class Bundle:
    settings: Settings
    trees: Trees
    encoder: EncoderSpec | None
    motion: Path = SHIPPED_MOTION  # the checkpoint of the trees that tell what moves
    digest: str = ""  # of the manifest, and so of every file; empty until it has been saved

    @cached_property
    def motion_trees(self) -> treelite.Model:
        return treelite.Model.deserialize_bytes(self.motion.read_bytes())

    @property
    def kinds(self) -> Kinds:
        return self.encoder.kinds if self.encoder else CLASSES_AS_KINDS


def open_model(preset: str, model: Path | str | None) -> Bundle:
    """The bundle at `model`, or else the one that ships for `preset`."""
    load_preset(preset)
    return load_bundle(WEIGHTS / preset if model is None else Path(model))


def load_bundle(folder: Path) -> Bundle:
    try:
        if not (folder / _MANIFEST).is_file():
            raise ModelError(f"{folder} is not a model bundle: it has no {_MANIFEST}")
        if (folder / _MANIFEST).stat().st_size > _LARGEST_MANIFEST:
            raise ValueError(f"{_MANIFEST} is over {_LARGEST_MANIFEST} bytes")
        values = json.loads((folder / _MANIFEST).read_bytes())
        found = values.get("format", FORMAT) if isinstance(values, dict) else FORMAT
        if found not in range(1, FORMAT + 1):
            raise ModelError(f"{folder} is a format {found} bundle; this Skyground reads formats 1 to {FORMAT}")
        if found < FORMAT:
            values = from_format_2(
                from_format_1(values) if found == 1 else values, SHIPPED_MOTION, _sha256(SHIPPED_MOTION)
            )
        return _assemble(folder, validate(_Manifest, values, _MANIFEST))
    except (OSError, ValueError, treelite.TreeliteError) as error:
        raise ModelError(f"the model bundle {folder} is damaged: {str(error).splitlines()[0]}") from error


def _assemble(folder: Path, manifest: _Manifest) -> Bundle:
    graphs = [path.as_posix() for path in manifest.encoder.files] if manifest.encoder else []
    for name in (*_CHECKPOINTS, manifest.motion.as_posix(), *graphs):
        if not (folder / name).is_file():
            raise ValueError(f"{name} is missing")
        if _sha256(folder / name) != manifest.sha256.get(name):
            raise ValueError(f"{name} does not match its checksum")
    columns = schema.columns(manifest.groups)
    if manifest.format == FORMAT and manifest.columns != columns:
        raise ValueError("its columns are not those of its feature groups")
    if ("encoder" in manifest.groups) != bool(graphs and manifest.encoder and manifest.encoder.readout):
        raise ValueError("an encoder, its readout and its feature group must come together")
    models = {Path(name).stem: treelite.Model.deserialize_bytes((folder / name).read_bytes()) for name in _CHECKPOINTS}
    for model in models.values() if manifest.format < FORMAT else ():
        with_todays_columns(model, manifest.columns, columns)
    return Bundle(
        validate(Settings, manifest.settings, "settings"),
        Trees(manifest.groups, temperature=manifest.temperature, **models),
        _moved(manifest.encoder, folder.joinpath),
        folder / manifest.motion,
        hashlib.sha256(
            to_json([manifest.model_dump(exclude={"motion", "sha256"}), sorted(manifest.sha256.values())])
        ).hexdigest()[:16],
    )


def check_destination(folder: Path, overwrite: bool) -> None:
    """Called before training too, so that no work is spent on a bundle that cannot be saved."""
    folder = Path(os.path.realpath(folder))  # `new/../old` is `old` as soon as `new` is made
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        if not (folder / _MANIFEST).is_file() or not (folder / _CHECKPOINTS[0]).is_file():
            raise OutputError(f"{folder} exists and is not a model bundle; choose another place")
        if not overwrite:
            raise OutputError(f"{folder} exists; pass --overwrite to replace it")
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(folder.parent, os.W_OK):
        raise OutputError(f"cannot write in {folder.parent}")


def save_bundle(bundle: Bundle, folder: Path, overwrite: bool = False) -> None:
    """Everything is written aside first, so a full disk leaves the old bundle whole.

    A user's bundle gets its own copy of every file, and so outlives the release that made it. Shipped ones share.
    """
    check_destination(folder, overwrite)
    folder = Path(os.path.realpath(folder))
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".bundle-") as scratch:
        draft, trees = Path(scratch), bundle.trees
        for name in _CHECKPOINTS:
            (draft / name).write_bytes(getattr(trees, Path(name).stem).serialize_bytes())

        def place(file: Path) -> Path:
            if folder.resolve().parent == file.resolve().parents[1] == WEIGHTS.resolve():
                return Path(os.path.relpath(file.resolve(), folder.resolve()))
            return Path(shutil.copyfile(file, draft / file.name).name)

        encoder, motion = _moved(bundle.encoder, place), place(bundle.motion)
        names = [*_CHECKPOINTS, motion.as_posix(), *(path.as_posix() for path in (encoder.files if encoder else []))]
        manifest = _Manifest(
            format=FORMAT,
            settings=bundle.settings.model_dump(mode="json", exclude=set(DEPLOYMENT_TABLES)),
            groups=trees.groups,
            columns=schema.columns(trees.groups),
            temperature=trees.temperature,
            encoder=encoder,
            motion=motion,
            sha256={name: _sha256(draft / name) for name in names},
        )
        (draft / _MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        folder.mkdir(exist_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == _MANIFEST):
            path.replace(folder / path.name)


def _moved(encoder: EncoderSpec | None, move: Callable[[Path], Path]) -> EncoderSpec | None:
    if encoder is None:
        return None
    steps = tuple(tuple(map(move, step)) for step in encoder.steps)
    return encoder.model_copy(update={"steps": steps, "anchors": encoder.anchors and move(encoder.anchors)})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
