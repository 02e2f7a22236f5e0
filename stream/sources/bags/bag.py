"""A bag as one sequence of messages, however it is stored and split."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from skyground.errors import InputError
from skyground.stream.mcap_file import MAX_RECORD_BYTES
from skyground.stream.sources.bags.layout import is_ros2_folder, split_names, storage_files, storage_kind
from skyground.stream.sources.bags.mcap_storage import McapStorage
from skyground.stream.sources.bags.ros1_storage import Ros1Storage
from skyground.stream.sources.bags.sqlite_storage import SqliteStorage
from skyground.stream.sources.bags.storage import NoteDamage, Storage, Stored, Topic

_STORAGES: dict[str, type[Storage]] = {"bag": Ros1Storage, "db3": SqliteStorage, "mcap": McapStorage}


class Bag:
    def __init__(self, path: Path, resources: ExitStack, note_damage: NoteDamage) -> None:
        self._note_damage = note_damage
        self._parts: list[Storage] = []
        for file in _parts_of(path, note_damage) if path.is_dir() else [path]:
            try:
                self._parts.append(_STORAGES[storage_kind(file)](self._unpacked(file, resources), note_damage))
            except InputError as error:
                if file == path:
                    raise
                note_damage(f"{file.name}: {error}")  # the part that was being opened when the power went
        self.topics: Counter[Topic] = Counter()  # those that have messages, and how many
        for part in self._parts:
            for key, topic in part.topics.items():
                self.topics += Counter({topic: part.counts.get(key, 0)})

    def count(self, names: Collection[str]) -> int:
        return sum(count for topic, count in self.topics.items() if topic.name in names)

    def messages(self, names: Collection[str]) -> Iterator[Stored]:
        for part in self._parts:
            for stored in part.messages({key for key, topic in part.topics.items() if topic.name in names}):
                if stored.topic.encoding != "cdr" or not stored.data.startswith(zstandard.FRAME_HEADER):
                    yield stored
                    continue
                try:  # recorded with --compression-mode message
                    yield stored._replace(data=zstandard.decompress(stored.data, MAX_RECORD_BYTES))
                except zstandard.ZstdError:
                    yield stored._replace(data=b"")  # so that it is counted as damaged

    def _unpacked(self, file: Path, resources: ExitStack) -> Path:
        if file.suffix != ".zstd":
            return file
        copy = Path(resources.enter_context(TemporaryDirectory()), file.stem)
        with file.open("rb") as packed, copy.open("wb") as unpacked:
            try:
                zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
            except zstandard.ZstdError:
                self._note_damage(f"{file.name} is damaged")
        return copy


def _parts_of(folder: Path, note_damage: NoteDamage) -> list[Path]:
    files = storage_files(folder)
    metadata = folder / "metadata.yaml"
    with suppress(OSError, ValueError, YAMLError, KeyError, TypeError):
        listed = YAML(typ="safe").load(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]
        parts = [folder / Path(name).name for name in listed]
        if missing := [part.name for part in parts if part not in files]:
            note_damage(f"{missing[0]} is missing")
        if present := [part for part in parts if part in files]:
            return present
    if len(split_names(files)) > 1:
        raise InputError("the folder holds several bags; name one of them, or use `skyground batch`")
    if is_ros2_folder(folder):
        note_damage("it has no whole metadata.yaml, so its recorder did not finish")
    return files
