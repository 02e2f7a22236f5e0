"""Key masks together with what their ids are called."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import UNKNOWN, VERTICAL
from skyground.models.kind_files import (
    CLASS_IDS,
    KINDS_FILE,
    KINDS_FOLDER,
    KindList,
    find_kind_list,
    name_ids,
    read_kind_list,
)
from skyground.models.kinds import CLASSES_AS_KINDS, Kinds
from skyground.models.propagation.key_masks import KeyMask, Keys, MadeKey, read_keys
from skyground.models.propagation.soft_edges import MOST_CLASSES
from skyground.models.training.folders import ListedMask
from skyground.models.training.kind_sets import KindSets
from skyground.tools.propagation.key_source import NOTE


@dataclass(frozen=True)
class NamedKeys:
    keys: Keys
    listed: KindList | None = None  # None if they are bare numbers or colours
    has_both: bool = False  # whether it is a folder of class masks with `kinds/` in it

    def for_class_masks(self) -> tuple[U8, str]:
        """What each id becomes in masks like those at the top of the folder, and their legend if they have names."""
        if not (self.listed and self.has_both):
            return np.arange(256, dtype=np.uint8), self.listed.text() if self.listed else ""
        classes = KindSets(CLASSES_AS_KINDS)
        return classes.labels(classes.by_id(self.listed)), KindList(self.listed.path, CLASS_IDS, classes.kinds).text()


def read_named_keys(folder: Path, known: Kinds, classless: bool = False) -> NamedKeys:
    """From class masks with `kinds/`, masks beside their `kinds.txt`, or an export of CVAT or labelme.

    `known` are the model's kinds. With `classless`, masks may hold new names that have no class.
    """
    keys, legend = read_keys(folder), folder / KINDS_FILE
    if (folder / KINDS_FOLDER).is_dir() and any((folder / KINDS_FOLDER).glob("[!.]*.[pP][nN][gG]")):
        return _with_kinds(keys, folder, find_kind_list(folder, known))
    # What `annotate` saves at the top are class masks, whatever lies beside them.
    has_legend = legend.is_file() and not (folder / KINDS_FOLDER).is_dir() and not (folder / NOTE).exists()
    if keys.names and not all(name.startswith("#") for name in keys.names.values()):
        known = {**known, **read_kind_list(legend, known, classless=True).kinds} if has_legend else known
        used = {label: [name] for label, name in keys.names.items() if classless or label in keys.classes}
        return NamedKeys(keys, name_ids(folder, used, known, classless))
    if not has_legend:
        return NamedKeys(keys)
    if keys.names:
        raise InputError(f"the masks in {folder} are in colour, so {legend} cannot name them; save them as grey ids")
    listed = read_kind_list(legend, known, classless)
    for mask in keys.values():
        listed.check(mask.ids, mask.path)
    return NamedKeys(replace(keys, names=_titles(listed)), listed)


def as_classes(keys: Keys, folder: Path) -> KindList:
    """For keys with no names but those of the classes, whose ids they must then have."""
    ours = {number: "vertical" if number == VERTICAL else names[0] for number, names in CLASS_IDS.items()}
    for label in keys.classes:
        if label not in ours or keys.names.get(label, ours[label]).lower() != ours[label]:
            raise InputError(
                f"the key masks in {folder} hold {keys.names.get(label, label)!r}, which is none of the classes "
                f"{', '.join(f'{number} {name}' for number, name in ours.items())}; "
                f"put masks of other ids in {folder / KINDS_FOLDER}, and name them in {folder / KINDS_FILE}"
            )
    return KindList(folder, CLASS_IDS, CLASSES_AS_KINDS)


def with_background(keys: Keys) -> tuple[Keys, int]:
    """Keys whose void has an id, so that one kind painted alone has something to be told from; and that id."""
    spare = min(set(range(UNKNOWN)) - set(keys.classes))
    ids = (*keys.classes, spare)
    masks = {name: MadeKey(mask.path, ids, False, partial(_filled, mask, spare)) for name, mask in keys.items()}
    return Keys(dict(masks), keys.names), spare


def _with_kinds(keys: Keys, folder: Path, listed: KindList) -> NamedKeys:
    """The kinds keep their ids, and a class that shows where no kind is painted gets a free one."""
    as_classes(keys, folder)
    names, by_label = dict(listed.names), [UNKNOWN] * 256
    for label in keys.classes:
        same = [number for number in names if names[number] == CLASS_IDS[label]]
        by_label[label] = min(same or set(range(UNKNOWN + 1)) - names.keys())
        names[by_label[label]] = CLASS_IDS[label]
    kind_masks = {name: ListedMask(mask.path, listed) for name, mask in read_keys(folder / KINDS_FOLDER).items()}
    masks: dict[str, KeyMask] = {}
    for name, path in {name: mask.path for each in (keys, kind_masks) for name, mask in each.items()}.items():
        make = partial(_laid_over, kind_masks.get(name), keys.get(name), np.array(by_label, np.uint8))
        masks[name] = MadeKey(path, tuple(np.unique(make()).tolist()), False, make)
    listed = KindList(listed.path, names, {**CLASSES_AS_KINDS, **listed.kinds})
    both = Keys(masks, _titles(listed))
    if len(both.classes) > MOST_CLASSES or UNKNOWN in names:
        raise InputError(f"the masks in {folder} hold more than {MOST_CLASSES} kinds and classes between them")
    return NamedKeys(both, listed, has_both=True)


def _laid_over(kinds: ListedMask | None, labels: KeyMask | None, by_label: U8) -> U8:
    if labels is None:
        assert kinds
        return kinds.read()
    under = by_label[labels.read()]
    over = kinds.read() if kinds else under
    if kinds and over.shape != under.shape:
        raise InputError(f"{kinds.path} and {labels.path} differ in size; both must have their frame's")
    return np.where(over == UNKNOWN, under, over)


def _filled(mask: KeyMask, background: int) -> U8:
    ids = mask.read()
    return np.where(ids == UNKNOWN, np.uint8(background), ids)


def _titles(listed: KindList) -> dict[int, str]:
    return {number: "|".join(names) or "background" for number, names in listed.names.items()}
