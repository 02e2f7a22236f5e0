"""Key masks give the same ids however they were saved."""

import numpy as np
import pytest
from PIL import Image

from skyground.errors import InputError
from skyground.models.classes import PALETTE
from skyground.models.labelsets.keys import read_keys

IDS = np.array([[0, 0, 1, 2], [3, 4, 255, 2]], np.uint8)
VOC = np.zeros((256, 3), np.uint8)
VOC[[1, 2, 3, 4, 255]] = [(128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (224, 224, 192)]
OWN = np.array([(0, 0, 0), (250, 50, 83), (36, 179, 83), (61, 61, 245), (255, 204, 51), (9, 9, 200)], np.uint8)


def with_palette(indices, colours):
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, "PNG")


def read_all(folder, **options):
    return {name: mask.read().tolist() for name, mask in read_keys(folder, **options).items()}


SAVED = {
    "grey": IDS,
    "16-bit grey": IDS.astype(np.uint16),
    "grey as RGB": np.dstack([IDS] * 3),
    "grey with alpha": np.dstack([IDS % 255, np.where(IDS == 255, 0, 255).astype(np.uint8)]),
    "grey as an optimised palette": with_palette(5 - np.minimum(IDS, 5), [[v] * 3 for v in (255, 4, 3, 2, 1, 0)]),
    "VOC palette": with_palette(IDS, VOC),
    "VOC palette renumbered": with_palette(5 - np.minimum(IDS, 5), VOC[[255, 4, 3, 2, 1, 0]]),
    "own palette": with_palette(IDS, np.resize(OWN[::-1], (256, 3)) ^ np.arange(256, dtype=np.uint8)[:, None]),
    "VOC colours": VOC[IDS],
    "Skyground's colours": PALETTE[IDS],
    "colours with transparency": np.dstack([PALETTE[IDS % 255], np.where(IDS == 255, 0, 255).astype(np.uint8)]),
}


@pytest.mark.parametrize("kind", SAVED)
def test_every_kind_of_png_reads_alike(tmp_path, kind):
    save(tmp_path / "é 1.PNG", SAVED[kind])
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "._é 1.png").write_text("a Mac's resource fork")
    assert read_all(tmp_path) == {"é 1": IDS.tolist()}
    assert read_keys(tmp_path).classes == [0, 1, 2, 3, 4]


def test_a_colour_is_one_class_in_every_mask(tmp_path):
    save(tmp_path / "a.png", OWN[[[0, 1]]])
    save(tmp_path / "b.png", with_palette([[0, 1]], OWN[[1, 2]]))
    save(tmp_path / "c.png", OWN[[[0, 0]]])
    assert read_all(tmp_path) == {"a": [[0, 2]], "b": [[2, 1]], "c": [[0, 0]]}
    assert read_keys(tmp_path).titles == {0: "#000000", 1: "#24b353", 2: "#fa3253"}


def test_palettes_that_disagree_are_read_by_colour(tmp_path):
    save(tmp_path / "a.png", with_palette([[0, 1]], OWN[[0, 1]]))
    save(tmp_path / "b.png", with_palette([[0, 1]], OWN[[1, 0]]))
    assert read_all(tmp_path) == {"a": [[0, 1]], "b": [[1, 0]]}


def cvat_export(folder, names, labels):
    save(folder / "SegmentationClass/frame_000007.png", OWN[labels])
    save(folder / "SegmentationObject/frame_000007.png", VOC[labels])
    lines = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(names, OWN.tolist(), strict=False)]
    (folder / "labelmap.txt").write_bytes("\r\n".join(["\ufeff# label:color_rgb:parts:actions", *lines, ""]).encode())


@pytest.mark.parametrize("inside", ["", "SegmentationClass"])
def test_a_cvat_export_is_numbered_by_its_label_map(tmp_path, inside):
    cvat_export(tmp_path, ["background", "cow", "gate: open"], [[2, 0, 1]])
    assert read_all(tmp_path / inside) == {"frame_000007": [[2, 0, 1]]}
    assert read_keys(tmp_path / inside).titles == {0: "background", 1: "cow", 2: "gate open"}


def test_skygrounds_own_names_get_its_ids(tmp_path):
    cvat_export(tmp_path, ["background", "Ground", "object", "porous", "sky", "solid"], [[0, 1, 2, 3, 4, 5]])
    assert read_all(tmp_path) == {"frame_000007": [[255, 1, 4, 3, 0, 2]]}


def test_one_of_those_names_against_background_is_a_cut_out(tmp_path):
    cvat_export(tmp_path, ["background", "object"], [[0, 1]])
    assert read_all(tmp_path) == {"frame_000007": [[0, 1]]}


def test_labelme_folders_are_joined_by_name(tmp_path):
    for folder, names in {"a_json": "_background_\ncat\ndog\n", "b": "_background_\ndog\n"}.items():
        save(tmp_path / folder / "label.png", with_palette([[0, 1]], VOC))
        save(tmp_path / folder / "img.png", OWN[None])
        (tmp_path / folder / "label_names.txt").write_text(names)
    assert read_all(tmp_path) == {"a": [[0, 1]], "b": [[0, 2]]}


def test_a_labelme_voc_export_keeps_its_void(tmp_path):
    save(tmp_path / "SegmentationClass/a.png", with_palette([[0, 2, 255]], VOC))
    (tmp_path / "class_names.txt").write_text("_background_\ncat\ndog")
    assert read_all(tmp_path) == {"a": [[0, 2, 255]]}


def test_a_one_bit_mask_is_two_classes(tmp_path):
    save(tmp_path / "a.png", np.array([[False, True]]))
    assert read_all(tmp_path) == {"a": [[0, 1]]}


def test_binary_reads_white_soft_edges_and_transparency(tmp_path):
    ramp = np.arange(256, dtype=np.uint8)[None]
    save(tmp_path / "soft.png", ramp)
    save(tmp_path / "white.png", np.uint8([[0, 255]]))
    save(tmp_path / "layer.png", np.uint8([[(9, 9, 9, 0), (0, 0, 0, 255), (200, 0, 0, 255)]]))
    assert read_all(tmp_path, binary=True) == {"soft": (ramp // 128).tolist(), "white": [[0, 1]], "layer": [[0, 1, 1]]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": b"not a picture"}, "a.png cannot be read as a PNG"),
        ({"a.png": np.arange(256, dtype=np.uint8)[None]}, "256 different values"),
        ({"a.png": np.uint16([[0, 300]])}, "holds the value 300"),
        ({"a.png": IDS, "a/label.png": IDS}, "both masks of a"),
        ({"a.png": OWN[None], "labelmap.txt": b"background:0,0,0::"}, "labelmap.txt does not list"),
        ({"a.png": IDS, "labelmap.txt": b"road,1,2,3"}, "expected a line such as"),
        ({"a.png": IDS, "labelmap.txt": b"a:1,2,3::\nb:1,2,3::"}, "cannot be told apart"),
        ({"a.png": IDS, "class_names.txt": b"a\nb"}, "the value 2, which .* does not list"),
        ({"a.png": IDS, "class_names.txt": "é".encode("cp1252")}, "not UTF-8"),
    ],
)
def test_a_bad_mask_is_refused_by_name(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content) if isinstance(content, bytes) else save(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        read_keys(tmp_path)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (np.uint8([[0, 1, 255]]), [0, 1, 255]),
        (with_palette([[0, 2, 255]], VOC), [0, 1, 255]),
        (VOC[[[0, 1, 255]]], [0, 1, 255]),
        (np.uint8([[0, 128, 255]]), [0, 1, 1]),
        (with_palette([[0, 0, 255]], VOC), [0, 0, 1]),
    ],
    ids=["grey", "DAVIS", "VOC colours", "a short edge", "0 and 255 in a palette"],
)
def test_binary_keeps_void(tmp_path, mask, expected):
    save(tmp_path / "a.png", mask)
    assert read_all(tmp_path, binary=True) == {"a": [expected]}


def test_a_transparent_palette_entry_is_void(tmp_path):
    with_palette(IDS + 1, [(255, 255, 255), *PALETTE[:5]]).save(tmp_path / "a.png", transparency=0)
    assert read_all(tmp_path) == {"a": IDS.tolist()}


def test_the_background_is_0_wherever_cvat_lists_it(tmp_path):
    cvat_export(tmp_path, ["Car", "background", "cow"], [[0, 1, 2]])
    assert read_all(tmp_path) == {"frame_000007": [[1, 0, 2]]}
    assert read_keys(tmp_path).titles == {0: "background", 1: "Car", 2: "cow"}
