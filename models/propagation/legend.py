"""Which class each value in a set of key masks stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.models.mask_files import VOC_VOID, Colour, Swatch, number_swatches

_BACKGROUND = {"background", "_background_"}
_VOID = {"__ignore__", "ignored", "void"}
_LEGEND_FILES = ("labelmap.txt", "label_names.txt", "class_names.txt")  # CVAT's, then labelme's two


@dataclass(frozen=True)
class Legend:
    path: Path
    names: tuple[str, ...]
    colours: dict[Colour, str]  # empty where the file gives only names


def read_legend(mask: Path, keys: Path) -> Legend | None:
    """The list of classes that an export leaves beside `mask`, or in the folder above that of its masks."""
    exported = mask.parent.name.startswith("SegmentationClass")
    folders = [mask.parent, mask.parent.parent if exported else keys]
    path = next((folder / name for folder in folders for name in _LEGEND_FILES if (folder / name).is_file()), None)
    if path is None:
        return None
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    lines = [line for line in lines if line and not line.startswith("#")]
    if path.name != "labelmap.txt":
        return Legend(path, tuple(name for name in lines if name != "__ignore__"), {})
    colours: dict[Colour, str] = {}
    for line in lines:
        try:
            name, channels = line.rsplit(":", 3)[:2]
            red, green, blue = map(int, channels.split(","))
        except ValueError as error:
            raise InputError(f"{path}: expected a line such as 'road:128,64,128::', not {line[:60]!r}") from error
        if colours.setdefault((red, green, blue), name.strip()) != name.strip():
            raise InputError(f"{path} gives two classes the colour {channels}; they cannot be told apart")
    return Legend(path, tuple(colours.values()), colours)


def assign_ids(
    swatches: Mapping[Path, Sequence[Swatch]], legends: Mapping[Path, Legend | None]
) -> tuple[dict[Path, list[int]], dict[int, str]]:
    """The class id of every swatch of every mask, and the names of the ids where the masks give any."""
    named = _number_names([legend for legend in legends.values() if legend])
    numbered, colour_names = number_swatches({swatch for found in swatches.values() for swatch in found})

    def class_of(mask: Path, swatch: Swatch) -> int:
        legend, number = legends[mask], numbered[swatch]
        if legend and legend.colours and swatch.colour is not None:
            if swatch.colour in legend.colours:
                return named[legend.colours[swatch.colour]]
            if swatch.colour != VOC_VOID:
                raise InputError(f"{mask} holds the colour {swatch.colour}, which {legend.path} does not list")
            return UNKNOWN
        if not legend or number == UNKNOWN:
            return number
        if number >= len(legend.names):
            raise InputError(f"{mask} holds class {number}, but {legend.path} names only {len(legend.names)} classes")
        return named[legend.names[number]]

    ids = {mask: [class_of(mask, swatch) for swatch in found] for mask, found in swatches.items()}
    return ids, {label: name for name, label in named.items() if label != UNKNOWN} or colour_names


def _number_names(legends: Sequence[Legend]) -> dict[str, int]:
    """Ids in the order of listing, but with the background as 0, unless the names are Skyground's own."""
    names = list(dict.fromkeys(name for legend in legends for name in legend.names))
    if len(names) > UNKNOWN:
        raise InputError(f"{legends[0].path} names {len(names)} classes; the most is {UNKNOWN}")
    meant = {name.lower() for name in names} - _VOID
    # Beside all five classes, background can only mean "not painted". Beside fewer, it is the rest of the picture.
    if meant <= set(CLASS_NAMES) or meant - _BACKGROUND == set(CLASS_NAMES):
        return {name: CLASS_NAMES.index(name.lower()) if name.lower() in CLASS_NAMES else UNKNOWN for name in names}
    # CVAT sorts its labels, capitals first, so the background can be listed anywhere.
    names.sort(key=lambda name: name.lower() not in _BACKGROUND)
    return {name: UNKNOWN if name.lower() in _VOID else label for label, name in enumerate(names)}
