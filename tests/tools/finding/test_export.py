import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from support.media import write_video
from support.samples import pictures, which_picture
from support.scenes import record, street, thing

from skyground.errors import InputError, OutputError, PartialError
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.models.labelsets.exports import open_labelled
from skyground.tools.provenance import source_note

KINDS = {**SHIPPED_KINDS, "traffic cône": 4}
# The vehicle stands still for the first two seconds.
RESULTS = [street(n, thing("traffic cône", 9, left=n // 20 * 96), kinds=KINDS, covered=n // 20 * 8) for n in range(30)]


@pytest.fixture
def drive(tmp_path):
    (tmp_path / "drives").mkdir()
    video = write_video(tmp_path / "drives" / "=a b.mp4", pictures())
    return record(tmp_path / "out" / "a.mcap", RESULTS, source_note(video))


def exported(folder):
    with (folder / "frames.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["name"]: int(row["frame"]) for row in csv.DictReader(file)}


def names(ids, legend):
    return np.array([legend.get(number, "") for number in range(256)])[ids]


@pytest.mark.parametrize("layout", ["folder", "cvat", "coco"])
def test_an_export_is_varied_and_adapt_reads_it_as_it_was_labelled(find, drive, tmp_path, layout):
    outcome = find(drive, "--kind", "traffic cône", "--export", tmp_path / "export", "--export-format", layout)
    assert outcome.problem is None and "2 frames with model-labelled masks; the other frames" in outcome.stderr
    frames = exported(tmp_path / "export")
    assert sorted(frame // 20 for frame in frames.values()) == [0, 1]
    with open_labelled(tmp_path / "export", SHIPPED_KINDS) as labelled:
        assert len(labelled) == 2
        for picture in labelled:
            result = RESULTS[frames[picture.image_path.stem]]
            bgr, labels = picture.read()
            assert which_picture(bgr) == result.index and np.array_equal(labels, result.labels)
            legend = {number: "|".join(each) for number, each in picture.legend.names.items()}
            assert np.array_equal(names(picture.read_kinds(bgr), legend), names(result.kinds, dict(enumerate(KINDS))))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools' own, under NumPy 2
def test_pycocotools_reads_the_same_masks(find, drive, tmp_path):
    find(drive, "--export", tmp_path / "export", "--export-format", "coco")
    frames, coco = exported(tmp_path / "export"), COCO(tmp_path / "export/annotations/instances_default.json")
    assert len(coco.imgs) == 2
    for number, image in coco.imgs.items():
        result, kinds = RESULTS[frames[image["file_name"][:-4]]], np.full((128, 160), 255)
        for annotation in coco.imgToAnns[number]:
            mask = coco.annToMask(annotation) > 0
            kinds[mask] = [*KINDS].index(coco.cats[annotation["category_id"]]["name"])
            rows, columns = np.nonzero(mask)
            assert annotation["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
            assert annotation["area"] == mask.sum()
        assert np.array_equal(kinds, result.kinds)


def test_coco_holds_an_instance_for_each_thing(find, drive, tmp_path):
    cars = thing("vehicle", left=16), thing("vehicle", left=48)
    record(drive, [street(0, *cars)], source_note(tmp_path / "drives" / "=a b.mp4"))
    find(drive, "--export", tmp_path / "export", "--export-format", "coco")
    annotations = COCO(tmp_path / "export/annotations/instances_default.json").anns.values()
    assert sorted(each["bbox"] for each in annotations if not each["iscrowd"]) == [[16, 48, 32, 48], [48, 48, 32, 48]]


def test_models_with_other_kinds_share_an_export_by_name(find, drive, tmp_path):
    note = source_note(tmp_path / "drives" / "=a b.mp4")
    released = replace(street(5, ground="ground", kinds=CLASSES_AS_KINDS, covered=60), segment_kind_weights=None)
    record(tmp_path / "out" / "b.mcap", [released], note)
    find(drive.parent, "--export", tmp_path / "export", "--export-format", "cvat")
    with open_labelled(tmp_path / "export", SHIPPED_KINDS) as labelled:
        seen = [
            {each.legend.names[n] for n in np.unique(each.read_kinds(each.read()[0])) if n < 255} for each in labelled
        ]
    assert {(), ("sky",), ("ground",)} in seen and {("sky",), ("road",), ("traffic cône",)} in seen

    record(tmp_path / "out" / "b.mcap", [street(5, kinds={**KINDS, "traffic cône": 2}, covered=60)], note)
    assert "cannot be exported with the rest" in str(find(drive.parent, "--export", tmp_path / "other").problem)


def test_a_moved_source_is_named_until_its_place_is_given(find, drive, tmp_path):
    moved = (tmp_path / "drives").rename(tmp_path / "archive")
    outcome = find(drive, "--export", tmp_path / "export")
    assert isinstance(outcome.problem, InputError) and "=a b.mp4 is gone" in str(outcome.problem)
    assert not (tmp_path / "export").exists()
    outcome = find(drive, "--sheet", tmp_path / "labels.jpg")
    assert isinstance(outcome.problem, PartialError) and cv2.imread(tmp_path / "labels.jpg") is not None
    assert find(drive, "--export", tmp_path / "export", "--frames", 1, "--source", moved).problem is None
    assert len(exported(tmp_path / "export")) == 1


def test_a_sheet_shows_the_frame_that_was_found(find, drive, tmp_path):
    assert find(drive, "--kind", "road", "--sheet", tmp_path / "a.png").problem is None
    sky = cv2.imread(tmp_path / "a.png", cv2.IMREAD_GRAYSCALE)[6:231, 65:346][:60]
    likeness = [
        np.corrcoef(sky.ravel(), cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), (281, 225))[:60].ravel())[0, 1]
        for bgr in pictures()
    ]
    assert np.argmax(likeness) == find(drive, "--kind", "road").rows[0]["frame"]


def test_nothing_is_written_over_and_nothing_is_left_of_no_finds(find, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    cv2.imwrite(folder / "0.jpg", pictures()[0])
    drive = record(tmp_path / "a.mcap", RESULTS[:1], source_note(folder))
    sheet = shutil.copy(folder / "0.jpg", tmp_path / "sheet.jpg")
    (tmp_path / "link.jpg").symlink_to(folder / "0.jpg")
    before = sheet.read_bytes()
    for arguments in [
        ("--sheet", sheet),
        ("--sheet", folder / "0.jpg", "--overwrite"),
        ("--sheet", tmp_path / "link.jpg", "--overwrite"),
        ("--sheet", folder / "1.jpg"),
        ("--sheet", drive, "--overwrite"),
        ("--export", folder, "--overwrite"),
    ]:
        assert isinstance(find(drive, *arguments).problem, OutputError)
    outcome = find(drive, "--blind", "--sheet", sheet, "--overwrite", "--export", tmp_path / "export")
    assert "nothing is written" in outcome.stderr and not (tmp_path / "export").exists()
    assert [path.read_bytes() for path in (sheet, *folder.iterdir())] == [before] * 2
    assert find(drive, "--sheet", sheet, "--overwrite").problem is None and sheet.read_bytes() != before


def test_the_draft_of_a_killed_export_goes(find, drive, tmp_path):
    (tmp_path / "export/.k1lled.part/images").mkdir(parents=True)
    find(drive, "--export", tmp_path / "export")
    assert exported(tmp_path / "export") and not list(tmp_path.glob("export/.*"))
