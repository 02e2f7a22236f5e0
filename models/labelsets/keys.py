"""A folder of key masks, as people and labelling tools save them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from skyground.arrays import U8
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.models.kinds import SHIPPED_KINDS, Kinds
from skyground.models.labelsets.folders import find_legend, read_listed
from skyground.models.labelsets.kinds_txt import read_legend, with_listed_kinds
from skyground.models.labelsets.legend import CLASS_LEGEND, KINDS_FILE, KINDS_FOLDER, Legend, make_legend
from skyground.models.labelsets.masks import VOC_VOID, Mask, MaskValue, check_shape, number_values, read_mask_file
from skyground.models.labelsets.soft_edges import MOST_CLASSES, find_blends, read_binary
from skyground.models.labelsets.voc import MASK_FOLDERS, find_class_list, number_names, read_class_list

SOURCE_FILE = ".source"  # left by `annotate`
PNG_FILES = "[!.]*.[pP][nN][gG]"


class Keys(dict[str, Mask]):
    """Masks by the name of their frame."""

    legend: Legend | None = None  # None if they are bare numbers or colours
    colours: Mapping[int, str] = {}  # by id, where they are colours of the user's own
    has_both = False  # whether they are kind masks laid over class masks

    @property
    def classes(self) -> list[int]:
        """The ids that occur, in order."""
        return sorted({label for mask in self.values() for label in mask.ids} - {UNKNOWN})

    @property
    def titles(self) -> Mapping[int, str]:
        return self.legend.titles if self.legend else self.colours

    def named(self, folder: Path) -> Legend:
        """Their legend. Without one, they must hold the classes' own ids."""
        if self.legend:
            return self.legend
        if strange := [label for label in self.classes if self.colours or label not in CLASS_LEGEND.names]:
            raise InputError(
                f"the key masks in {folder} hold {self.colours.get(strange[0], strange[0])!r}, which is none of the "
                f"classes {', '.join(f'{label} {name}' for label, name in enumerate([*CLASS_NAMES, 'vertical']))}; "
                f"put masks of other ids in {folder / KINDS_FOLDER}, and name them in {folder / KINDS_FILE}"
            )
        return CLASS_LEGEND


def read_keys(folder: Path, known: Kinds = SHIPPED_KINDS, *, classless: bool = True, binary: bool = False) -> Keys:
    """From class masks with `kinds/`, masks beside their `kinds.txt`, an export of CVAT or labelme, or bare masks.

    `known` are the model's kinds, and with `classless` other names need no class. With `binary`, the ground
    (transparent, or else black) is 0 and objects are 1.
    """
    paths = find_masks(folder)
    if binary:
        return Keys({name: Mask(path, partial(read_binary, path)) for name, path in paths.items()})
    keys, names = _number_masks(paths, folder)
    if names:
        used = {label: [name] for label, name in names.items() if classless or label in keys.classes}
        keys.legend = make_legend(folder, used, with_listed_kinds(known, folder), classless)
    elif is_named_by_kinds_file(folder):
        if keys.colours:
            raise InputError(f"the masks in {folder} are in colour, so {KINDS_FILE} cannot name them; save grey ids")
        keys.legend = read_legend(folder / KINDS_FILE, known, classless)
        for mask in keys.values():
            keys.legend.check(mask.ids, mask.path)
    if any((folder / KINDS_FOLDER).glob(PNG_FILES)):
        keys = _with_kind_masks(keys, folder, find_legend(folder, known))
    if len(keys.classes) > MOST_CLASSES:
        raise InputError(f"the masks in {folder} hold more than {MOST_CLASSES} classes between them")
    return keys


def is_named_by_kinds_file(folder: Path) -> bool:
    """Whether `kinds.txt` names the masks beside it. With `kinds/`, or from `annotate`, those are classes."""
    return (folder / KINDS_FILE).is_file() and not any((folder / name).exists() for name in (KINDS_FOLDER, SOURCE_FILE))


def find_masks(folder: Path) -> dict[str, Path]:
    """By name, which in an export's subfolder is a path such as `tuesday/shot1`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; key masks are PNG files in a folder")
    folder = next((folder / name for name in MASK_FOLDERS if (folder / name).is_dir()), folder)
    pngs = folder.rglob(PNG_FILES) if folder.name in MASK_FOLDERS else folder.glob(PNG_FILES)
    found = [(path.relative_to(folder).with_suffix("").as_posix(), path) for path in pngs]
    found += [(path.parent.name.removesuffix("_json"), path) for path in folder.glob("[!.]*/label.png")]  # labelme's
    masks: dict[str, Path] = {}
    for name, path in sorted(found):
        if "/." not in f"/{name}" and masks.setdefault(name, path) != path:
            raise InputError(f"{masks[name]} and {path} are both masks of {name}; remove one")
    return masks


def frame_number(name: str) -> int:
    """Of a name such as 000012, 12 or CVAT's frame_000012; otherwise -1."""
    return int(number[1]) if (number := re.fullmatch(r"(?:frame_)?([0-9]{1,12})", name)) else -1


def key_matcher(names: Iterable[str]) -> Callable[[str, int], str | None]:
    """Finds which of `names` is the key of a frame, from the frame's name and index."""
    spellings: dict[str | int, set[str]] = {}
    for name in names:
        stem = name.rpartition("/")[2]
        spellings.setdefault(stem, set()).add(name)
        spellings.setdefault(frame_number(stem), set()).add(name)

    def match(frame_name: str, index: int) -> str | None:
        # A picture's own stem may be a number, so only frames with no name of their own go by their index.
        found = sorted(spellings.get(index if frame_name == f"{index:06d}" else frame_name, ()))
        if len(found) > 1:
            raise InputError(f"the key masks {found[0]} and {found[1]} name the same frame; remove one")
        return found[0] if found else None

    return match


def _number_masks(paths: Mapping[str, Path], folder: Path) -> tuple[Keys, dict[int, str]]:
    """Reads all the masks by one rule. Also gives the names of the ids, where an export lists any."""
    list_of = {path: find_class_list(path, folder) for path in paths.values()}
    lists = {file: read_class_list(file) for file in dict.fromkeys(list_of.values()) if file}
    named = number_names(list(dict.fromkeys(name for listed in lists.values() for name in listed.values())))
    values = {path: _distinct_values(path, lists[file] if file else ()) for path, file in list_of.items()}
    numbered, colours = number_values({value for found in values.values() for value in found})
    if max(len(named), len(colours) * (not lists)) > UNKNOWN:
        raise InputError(f"the masks in {folder} have more than {UNKNOWN} classes between them")

    def id_of(path: Path, value: MaskValue) -> int:
        if not (file := list_of[path]):
            return numbered[value]
        key = value.colour if value.colour and file.name == "labelmap.txt" else numbered[value]
        if key in lists[file]:
            return named[lists[file][key]]
        if key not in (UNKNOWN, VOC_VOID):
            raise InputError(f"{path} holds the value {key}, which {file} does not list")
        return UNKNOWN

    def mask(path: Path) -> Mask:
        ids = [id_of(path, value) for value in values[path]]
        return Mask(path, lambda: read_mask_file(path).recoded(ids))

    keys = Keys({name: mask(path) for name, path in paths.items()})
    keys.colours = {} if lists else colours
    return keys, {label: name for name, label in named.items() if label != UNKNOWN}


def _distinct_values(path: Path, listed: Iterable[object]) -> list[MaskValue]:
    """What the file's distinct values are, in ascending order. The blends of a smoothed edge are void."""
    file = read_mask_file(path)
    distinct, blends = np.unique(file.codes).tolist(), find_blends(file, set(listed))
    if len(distinct) - len(blends) > MOST_CLASSES + 1:
        raise InputError(
            f"{path} holds {len(distinct)} different values, and a mask has at most {MOST_CLASSES} classes; "
            "save it without smoothing, or pass `binary` for one object on black"
        )
    return [MaskValue() if code in blends else file.value(code) for code in distinct]


def _with_kind_masks(classes: Keys, folder: Path, listed: Legend) -> Keys:
    """The kinds keep their ids, and a class that shows where no kind is painted gets a free one."""
    under = classes.named(folder)
    shown = Legend({label: under.names[label] for label in classes.classes}, under.kinds)
    legend, kind_paths = listed.joined(shown), find_masks(folder / KINDS_FOLDER)
    by_label = legend.ids_of(shown)

    def laid_over(name: str) -> U8:
        if name not in kind_paths:
            return by_label[classes[name].read()]
        kinds = read_listed(kind_paths[name], listed)
        if name not in classes:
            return kinds
        labels = classes[name].read()
        return legend.overlay(check_shape(kinds, kind_paths[name], labels.shape), by_label[labels])

    paths = {name: mask.path for name, mask in classes.items()} | kind_paths
    keys = Keys({name: Mask(path, partial(laid_over, name)) for name, path in paths.items()})
    keys.legend, keys.has_both = legend, True
    return keys
