"""Labelled folders and exports give the same kinds."""

import base64
import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from skyground.errors import InputError
from skyground.models.classes import GROUND, OBJECT, SKY, UNKNOWN, VERTICAL
from skyground.models.kinds import SHIPPED_KINDS
from skyground.models.labelsets.exports import open_labelled
from skyground.models.labelsets.kind_sets import KindSets
from skyground.models.labelsets.legend import Legend, with_new_kinds
from skyground.models.labelsets.png import encode_png
from skyground.tools.evaluation.metrics import KindConfusion
from skyground.tools.training.examples import folder_training_set

KNOWN = with_new_kinds(SHIPPED_KINDS, ["kerb=ground"])
SETS = KindSets(KNOWN)
IDS = np.uint8([[0, 0, 0, 0], [7, 7, 255, 255], [7, 7, 255, 255]])
EXPECTED = np.select([IDS == 0, IDS == 7], [SETS.of(["sky"]), SETS.of(["kerb"])], SETS.any)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content) if isinstance(content, str) else cv2.imwrite(str(folder / name), content)
    return folder


BLACK = np.zeros((3, 4, 3), np.uint8)
IMAGE = {"id": 5, "file_name": "a.png", "width": 4, "height": 3}
KERB, SQUARE = {"image_id": 5, "category_id": 1}, [[0, 1, 2, 1, 2, 3, 0, 3]]
TOP_ROW = {"image_id": 5, "category_id": 2, "segmentation": {"counts": [0, 1, 2, 1, 2, 1, 2, 1, 2]}}
WHITE_ROW = base64.b64encode(encode_png(np.ones((1, 4), np.uint8))).decode()


def document(image, annotations):
    categories = [{"id": 1, "name": "kerb", "supercategory": ""}, {"id": 2, "name": "Sky"}]
    return json.dumps({"images": [image], "categories": categories, "annotations": annotations})


def coco(kerb):
    annotations = [KERB | {"segmentation": kerb}, TOP_ROW]
    return {"images/default/a.png": BLACK, "annotations/instances_default.json": document(IMAGE, annotations)}


def labelme(*shapes):
    content = {"shapes": shapes, "imagePath": "..\\pictures\\a.png", "imageHeight": 3, "imageWidth": 4}
    return {"pictures/a.png": BLACK, "drawn/a.json": json.dumps(content)}


FOLDER = {"images/a.png": np.zeros((3, 4, 3), np.uint8), "kinds/a.png": IDS, "kinds.txt": "0 sky\n7 kerb"}
LAYOUTS = {
    "folder": FOLDER,
    "cvat": {
        "JPEGImages/a.jpg": FOLDER["images/a.png"],
        "JPEGImages/unlabelled.jpg": FOLDER["images/a.png"],
        "SegmentationClass/a.png": np.uint8([(0, 0, 0), (250, 9, 9), (9, 9, 250)])[(IDS == 0) + 2 * (IDS == 7)],
        "labelmap.txt": "background:0,0,0::\nkerb:250,9,9::\nnever used:1,2,3::\nsky:9,9,250::\n",
    },
    "coco runs": coco({"counts": [1, 2, 1, 2, 6]}),
    "coco packed runs": coco({"counts": "12105"}),
    "coco polygon": coco([[0, 1, 2, 1, 2, 3, 0, 3]]),
    "coco with captions and strays": coco(SQUARE)
    | {"annotations/captions_default.json": document(IMAGE, [{"image_id": 5, "caption": "a"}]), "a.json": "[1]"},
    "coco in two files": {
        "images/default/a.png": BLACK,
        "annotations/instances_default.json": document(IMAGE, [KERB | {"segmentation": SQUARE}]),
        "annotations/stuff_default.json": document(IMAGE, [TOP_ROW]),
    },
    "coco from Windows": {
        "images/a.png": BLACK,
        "result.json": document(IMAGE | {"file_name": "C:\\day\\a.png"}, [KERB | {"segmentation": SQUARE}, TOP_ROW]),
    },
    "coco panoptic": {
        "images/default/a.png": BLACK,
        "annotations/panoptic_default/a.png": np.uint8([(0, 0, 0), (0, 0, 9), (1, 2, 3)])[(IDS == 0) + 2 * (IDS == 7)],
        "annotations/panoptic_default.json": document(
            IMAGE,
            [
                {
                    "image_id": 5,
                    "file_name": "a.png",
                    "segments_info": [{"id": 9, "category_id": 2}, {"id": 0x010203, "category_id": 1}],
                }
            ],
        ),
    },
    "labelme": labelme(
        {"label": "sky", "points": [[0, 0], [4, 0], [4, 1], [2, 1], [2, 2], [1, 2], [1, 1], [0, 1]]},
        {"label": "kerb", "points": [[2, 3], [0, 1]], "shape_type": "rectangle"},
        {"label": "kerb", "points": [[3, 2]], "shape_type": "point"},
    ),
    "labelme mask and circle": labelme(
        {"label": "sky", "points": [[0, 0], [3, 0]], "shape_type": "mask", "mask": WHITE_ROW},
        {"label": "kerb", "points": [[1, 2], [2, 2]], "shape_type": "circle"},
    ),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike_and_asks_for_a_new_kinds_class(tmp_path, layout, zipped):
    source = write(tmp_path / "export", LAYOUTS[layout])
    source = tmp_path / shutil.make_archive(source, "zip", source) if zipped else source
    with open_labelled(source, KNOWN) as (picture,):
        np.testing.assert_array_equal(picture.read_sets(SETS)[1], EXPECTED)
        np.testing.assert_array_equal(picture.read()[1], np.where(IDS == 7, GROUND, IDS))
    with pytest.raises(InputError, match=f"{source}.*'kerb' is a new kind"), open_labelled(source, SHIPPED_KINDS):
        pass


@pytest.mark.parametrize("layout", ["folder", "cvat", "coco polygon"])
def test_subfolders_and_splits_all_count_even_with_the_same_names(tmp_path, layout):
    for day in ("train", "valid"):
        if layout == "coco polygon":  # as Roboflow has it
            write(tmp_path / day, dict(zip(["a.png", "_annotations.coco.json"], LAYOUTS[layout].values(), strict=True)))
        else:
            write(tmp_path, {name.replace("/", f"/{day}/"): content for name, content in LAYOUTS[layout].items()})
    with open_labelled(tmp_path, KNOWN) as pictures:
        assert [picture.image_path.parent.name for picture in pictures] == ["train", "valid"]
        assert all(np.array_equal(picture.read_sets(SETS)[1], EXPECTED) for picture in pictures)


def test_a_polygon_covers_its_area(tmp_path):
    square = KERB | {"segmentation": [[5, 5, 15, 5, 15, 15, 5, 15]]}
    files = {
        "a.png": np.zeros((20, 20, 3), np.uint8),
        "a.json": document(IMAGE | {"width": 20, "height": 20}, [square]),
    }
    with open_labelled(write(tmp_path, files), KNOWN) as (picture,):
        labels = picture.read()[1]
    assert (labels == GROUND).sum() == (labels[5:15, 5:15] == GROUND).sum() == 100


def test_classes_narrow_the_kinds_and_give_way_to_them(tmp_path):
    labels = np.uint8([[GROUND] * 4, [VERTICAL, GROUND, SKY, UNKNOWN], [GROUND] * 4])
    files = FOLDER | {"labels/a.png": labels, "kinds.txt": "0 sky\n7 grass|vegetation"}
    with open_labelled(write(tmp_path, files), KNOWN) as (picture,):
        sets = picture.read_sets(SETS)[1]
    assert sets[1].tolist() == [SETS.of(["vegetation"]), SETS.of(["grass"]), SETS.of(["sky"]), SETS.any]
    assert (sets[0, 0], sets[2, 3]) == (SETS.of(["sky"]), SETS.by_label[GROUND])


def test_corrected_classes_win_over_kinds_that_are_as_skyground_wrote_them(tmp_path):
    write(tmp_path, FOLDER | {"labels/a.png": np.full_like(IDS, GROUND)})
    (tmp_path / "kinds/a.png").write_bytes(encode_png(IDS))
    with open_labelled(tmp_path, KNOWN) as (picture,):
        assert picture.read_sets(SETS)[1][:2, 0].tolist() == [SETS.by_label[GROUND], SETS.of(["kerb"])]


@pytest.mark.parametrize(
    ("exported", "label", "warned"), [(True, OBJECT, True), (True, SKY, False), (False, OBJECT, False)]
)
def test_a_small_correction_that_an_exports_kinds_overrule_is_reported(tmp_path, caplog, exported, label, warned):
    kinds, labels = np.zeros((2, 20, 20), np.uint8)
    labels[0, 0] = label
    files = FOLDER | {"images/a.png": np.zeros((20, 20, 3), np.uint8), "kinds/a.png": kinds, "labels/a.png": labels}
    with open_labelled(write(tmp_path, files | ({"frames.csv": "name\na\n"} if exported else {})), KNOWN) as pictures:
        folder_training_set(pictures, SimpleNamespace(kinds=KNOWN, encoder=True))
    assert (str(tmp_path / "labels/a.png") in caplog.text) == warned


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FOLDER | {"kinds.txt": "0 sky"}, "holds the id 7, which .* does not list"),
        (FOLDER | {"kinds/a.png": IDS[:2]}, "is 4x2, but its picture is 4x3"),
        ({name: FOLDER[name] for name in ("images/a.png", "kinds/a.png")}, "kinds.txt is missing"),
        ({"images/a.png": IDS, "labels/a.png": IDS % 2, "kinds.txt": "1 person"}, "rename labels/ to kinds/"),
        ({"SegmentationClass/a.png": IDS}, "export it with its images"),
        (coco({"counts": [1, 2]}), "do not add up"),
        (coco({"counts": "121"}), "do not add up"),
        (coco({"counts": "12105o"}), "is damaged at annotations.0"),
        (coco({"counts": "1210?"}), "is damaged"),
        (coco([[0, 1, 2, 1, 2, 3, 0]]), "a shape in a.png is damaged"),
        (coco(SQUARE) | {"annotations/stuff.json": '{"images": ['}, "stuff.json is not valid JSON"),
        ({"a.json": document(IMAGE, [TOP_ROW])}, "export it with its images"),
        ({"a.json": document(IMAGE | {"id": 6}, [TOP_ROW])}, "the image 5, which it does not list"),
        ({"a.json": document(IMAGE, [KERB | {"bbox": [0, 0, 1, 1]}])}, "boxes are no use"),
        ({"a.png": BLACK}, "is not a labelled folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message), open_labelled(write(tmp_path, files), KNOWN) as pictures:
        pictures[0].read_sets(SETS)


def test_any_allowed_kind_is_right_and_a_wrong_one_is_charged_to_the_first():
    road, trail, grass = (list(SHIPPED_KINDS).index(name) for name in ("road", "trail", "grass"))
    listed = Legend({0: ("road", "trail"), 1: ("grass",), 2: ("kerb",)}, KNOWN)
    confusion = KindConfusion(SHIPPED_KINDS, listed)
    confusion.add(np.uint8([road, trail, grass, UNKNOWN, grass, road, road]), np.uint8([0, 0, 0, 0, 1, 2, 255]))
    assert {name: iou for name, iou, _ in confusion.rows()} == {"road": 25, "grass": 50, "kerb": 0}
    assert confusion.miou == 25
