"""Model bundles: a folder of data, with `manifest.json`, treelite checkpoints and any ONNX graphs."""

import hashlib
import json
import logging
import os
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import treelite
from pydantic import Field
from pydantic_core import to_json

from skyground.configs.loading import Section, validate
from skyground.configs.settings import DEPLOYMENT_TABLES, FeatureGroup, Settings, load_preset
from skyground.configs.text_files import read_text
from skyground.errors import ModelError, OutputError
from skyground.models.encoder import WEIGHTS, EncoderSpec
from skyground.models.kinds import CLASSES_AS_KINDS, Kinds
from skyground.models.migration import from_format_1, from_format_2, with_todays_columns
from skyground.models.trees import schema
from skyground.models.trees.classifier import Trees

_log = logging.getLogger(__name__)

FORMAT = 3
SHIPPED_MOTION = WEIGHTS / "motion/moving.tl"
_MANIFEST = "manifest.json"
_MANIFEST_MB = 16
_STAGING = ".saving"  # a folder inside the bundle's; see `save_bundle`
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
        if (folder / _STAGING / _MANIFEST).is_file():
            folder /= _STAGING
        if not (folder / _MANIFEST).is_file():
            raise ModelError(f"{folder} is not a model bundle: it has no {_MANIFEST}")
        values = json.loads(read_text(folder / _MANIFEST, most_mb=_MANIFEST_MB))
        found = values.get("format", FORMAT) if isinstance(values, dict) else FORMAT
        if found not in range(1, FORMAT + 1):
            raise ModelError(f"{folder} is a format {found} bundle; this Skyground reads formats 1 to {FORMAT}")
        if found < FORMAT:
            if values.get("encoder"):
                _log.warning("%s has an old encoder, which misses obstacles and boxes no things; adapt again", folder)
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
    killed = {path.name for path in (folder / _STAGING).glob("*")} | {_STAGING}  # what a first save may have left
    if folder.exists() and not (folder.is_dir() and {path.name for path in folder.iterdir()} <= killed - {_MANIFEST}):
        if not all((folder / name).is_file() or name in killed for name in (_MANIFEST, _CHECKPOINTS[0])):
            raise OutputError(f"{folder} exists and is not a model bundle; choose another place")
        if not overwrite:
            raise OutputError(f"{folder} exists; pass `overwrite` to replace it")
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(folder.parent, os.W_OK):
        raise OutputError(f"cannot write in {folder.parent}")


def save_bundle(bundle: Bundle, folder: Path, overwrite: bool = False) -> None:
    """A kill or a full disk leaves the old bundle or the new one, whole.

    The new one is written to a staging folder, and is the one that loads once it has a manifest there. Its files are
    then copied into place, and the manifest is moved last.
    """
    check_destination(folder, overwrite)
    folder = Path(os.path.realpath(folder))
    _install_staged(folder)
    try:
        _stage(bundle, folder)
    finally:
        _install_staged(folder)


def _stage(bundle: Bundle, folder: Path) -> None:
    """A user's bundle gets its own copy of every file, and so outlives the release that made it. Shipped ones share."""
    staging, trees, checksums = folder / _STAGING, bundle.trees, {}
    staging.mkdir(parents=True)
    for name in _CHECKPOINTS:
        (staging / name).write_bytes(getattr(trees, Path(name).stem).serialize_bytes())
        checksums[name] = _sha256(staging / name)

    def place(file: Path) -> Path:
        if folder.parent == file.resolve().parents[1] == WEIGHTS.resolve():
            path = Path(os.path.relpath(file.resolve(), folder))
        else:
            path = Path(shutil.copyfile(file, staging / file.name).name)
        checksums[path.as_posix()] = _sha256(file)
        return path

    motion, encoder = place(bundle.motion), _moved(bundle.encoder, place)
    manifest = _Manifest(
        format=FORMAT,
        settings=bundle.settings.model_dump(mode="json", exclude=set(DEPLOYMENT_TABLES)),
        groups=trees.groups,
        columns=schema.columns(trees.groups),
        temperature=trees.temperature,
        encoder=encoder,
        motion=motion,
        sha256=checksums,
    )
    draft = staging / f"{_MANIFEST}.part"
    draft.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    draft.rename(staging / _MANIFEST)


def _install_staged(folder: Path) -> None:
    """Finishes a save that got as far as its manifest, and drops any other."""
    staging = folder / _STAGING
    if (staging / _MANIFEST).is_file():
        with suppress(ValueError, LookupError, TypeError):  # there is no old manifest, or it is damaged
            old_files = json.loads(read_text(folder / _MANIFEST, most_mb=_MANIFEST_MB))["sha256"]
            for path in [path for path in folder.iterdir() if path.name in old_files]:
                path.unlink()  # or a bundle of the user's own net would still carry the shipped encoder
        for path in set(staging.iterdir()) - {staging / _MANIFEST}:
            (folder / path.name).unlink(missing_ok=True)  # it may be a link to another bundle's file
            shutil.copyfile(path, folder / path.name)
        (staging / _MANIFEST).replace(folder / _MANIFEST)
    shutil.rmtree(staging, ignore_errors=True)


def _moved(encoder: EncoderSpec | None, move: Callable[[Path], Path]) -> EncoderSpec | None:
    if encoder is None:
        return None
    steps = tuple(tuple(map(move, step)) for step in encoder.steps)
    return encoder.model_copy(update={"steps": steps, "anchors": encoder.anchors and move(encoder.anchors)})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
