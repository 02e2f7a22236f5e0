"""The PASCAL VOC layout, as CVAT ("Segmentation mask 1.1") and labelme export it, and their lists of classes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES, UNKNOWN
from skyground.models.kinds import kind_palette
from skyground.models.labelsets.legend import Legend
from skyground.models.labelsets.masks import Colour, voc_colour
from skyground.models.labelsets.png import encode_png
from skyground.models.labelsets.samples import Files, Sample

MASK_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")  # labelme's and CVAT's

_BACKGROUND = {"background", "_background_"}
_VOID = {"__ignore__", "ignored", "void"}
_CLASS_LISTS = ("labelmap.txt", "label_names.txt", "class_names.txt")  # CVAT's, then labelme's two


def find_class_list(mask: Path, top: Path) -> Path | None:
    """The one beside `mask`, or at the `top` of its export."""
    folders = [mask.parent, top, *[top.parent] * (top.name in MASK_FOLDERS)]
    return next((folder / name for folder in folders for name in _CLASS_LISTS if (folder / name).is_file()), None)


def read_class_list(path: Path) -> dict[int | Colour, str]:
    """Each name by its place in the list, and in CVAT's by its colour too."""
    lines = [line for line in map(str.strip, read_text(path).splitlines()) if line and not line.startswith("#")]
    if path.name != "labelmap.txt":
        return dict(enumerate(name for name in lines if name != "__ignore__"))
    names: dict[int | Colour, str] = {}
    for line in lines:
        try:
            name, channels = line.rsplit(":", 3)[:2]
            red, green, blue = map(int, channels.split(","))
        except ValueError as error:
            raise InputError(f"{path}: expected a line such as 'road:128,64,128::', not {line[:60]!r}") from error
        if names.setdefault((red, green, blue), name.strip()) != name.strip():
            raise InputError(f"{path} gives two classes the colour {channels}; they cannot be told apart")
    return {**names, **dict(enumerate(names.values()))}


def number_names(names: Sequence[str]) -> dict[str, int]:
    """Ids in the order of listing, but with the background as 0, unless the names are Skyground's own."""
    meant = {name.lower() for name in names} - _VOID
    # Beside all five classes, background can only mean "not painted". Beside fewer, it is the rest of the picture.
    if meant <= set(CLASS_NAMES) or meant - _BACKGROUND == set(CLASS_NAMES):
        return {name: CLASS_NAMES.index(name.lower()) if name.lower() in CLASS_NAMES else UNKNOWN for name in names}
    # CVAT sorts its labels, capitals first, so the background can be listed anywhere.
    ordered = sorted(names, key=lambda name: name.lower() not in _BACKGROUND)
    return {name: UNKNOWN if name.lower() in _VOID else label for label, name in enumerate(ordered)}


def cvat_files(samples: Iterable[Sample], legend: Legend) -> Files:
    """A colour names a kind, and the background is what is not labelled."""
    colours, stems = kind_palette(list(legend.kinds)), []
    for kind in range(len(legend.kinds)):
        while (colours[:kind] == colours[kind]).all(axis=1).any():  # a class shares its first kind's
            colours[kind, :1] += 24
    for sample in samples:
        stems.append(sample.stem)
        objects = np.zeros((*sample.ids.shape, 3), np.uint8)
        for number, (_, inside, _) in enumerate(sample.parts(), 1):
            objects[inside] = voc_colour(min(number, UNKNOWN))
        yield f"JPEGImages/{sample.stem}.jpg", sample.jpeg()
        yield f"SegmentationClass/{sample.stem}.png", encode_png(colours[sample.ids])
        yield f"SegmentationObject/{sample.stem}.png", encode_png(objects)
    lines = [f"{name}:{red},{green},{blue}::" for name, (red, green, blue) in zip(legend.kinds, colours, strict=False)]
    yield "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", "background:0,0,0::", *lines, ""]).encode()
    yield "ImageSets/Segmentation/default.txt", "\n".join([*stems, ""]).encode()
