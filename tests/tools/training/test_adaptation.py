"""What adapting learns from a clip, and how it is judged."""

import re
from contextlib import contextmanager
from functools import partial

import cv2
import numpy as np
import pytest

from skyground import Labeler, adapt
from skyground.errors import InputError
from skyground.models.bundle import open_model
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID, UNKNOWN, VERTICAL
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.labelsets.kind_sets import KindSets
from skyground.stream.sources.files.pictures import list_pictures
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.commands import evaluate
from skyground.tools.commands.adapt import about_new_kinds
from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.evaluation.tables import table
from skyground.tools.training import examples
from skyground.tools.training.examples import Corrections, clip_training_set, folder_training_set

CLASSES = KindSets(CLASSES_AS_KINDS)


def strip(*runs):
    """One row of labels, from (label, length) pairs."""
    return np.repeat(*np.array(runs).T).astype(np.uint8)[None]


STREET = strip((GROUND, 60), (OBJECT, 40))


@pytest.mark.parametrize(
    ("model_on_key", "key"),
    [
        (STREET, strip((GROUND, 60), (UNKNOWN, 40))),
        (STREET, strip((GROUND, 100))),
        (STREET, strip((GROUND, 70), (OBJECT, 10), (UNKNOWN, 20))),
        (strip((GROUND, 90), (OBJECT, 10)), strip((GROUND, 92), (OBJECT, 8))),
    ],
    ids=["no car painted", "no such class", "one of two cars painted", "a car passes between keys"],
)
def test_a_car_that_the_keys_say_nothing_of_is_not_learnt_as_road(model_on_key, key):
    trusted = Corrections([(model_on_key, key)], CLASSES, CLASSES.by_label).trusted(
        STREET, strip((GROUND, 75), (OBJECT, 25))
    )
    np.testing.assert_array_equal(trusted, strip((GROUND, 60), (UNKNOWN, 15), (OBJECT, 25)))


def test_a_correction_that_the_keys_make_is_carried_to_other_frames():
    corrections = Corrections(
        [(strip((SOLID, 50), (SKY, 50)), strip((POROUS, 30), (SOLID, 20), (SKY, 50)))], CLASSES, CLASSES.by_label
    )
    propagated = strip((POROUS, 40), (VERTICAL, 20), (SKY, 40))
    np.testing.assert_array_equal(corrections.trusted(strip((SOLID, 60), (SKY, 40)), propagated), propagated)


def training_set_of(images, labels, folder):
    """From one key, and a source that does not know its length."""
    cv2.imwrite(str(folder / "0.png"), labels)

    @contextmanager
    def open_source():
        with open_recorded(images) as frames:
            yield iter(frames)

    return clip_training_set(open_source, folder, open_model("default", None), SHIPPED_KINDS, 1)


def test_a_key_keeps_its_void_and_its_vertical_and_few_frames_are_held(data, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "_CLIP_EXAMPLES", 2)
    labels = labelled_pictures(data / "video")[0].read()[1]
    labels = np.uint8([SKY, GROUND, VERTICAL, VERTICAL, UNKNOWN])[labels]
    training_set = training_set_of(data / "video" / "images", labels, tmp_path)
    assert [example.is_key for example in training_set.examples] == [True, False]
    np.testing.assert_array_equal(training_set.sets.labels(training_set.examples[0].read()[1]), labels)


def paint_barrels(folder, label="solid"):
    """Leaves a labelled folder with nothing but a new kind, on what was its object."""
    (folder / "labels").rename(folder / "kinds")
    (folder / "kinds.txt").write_text(f"4 barrel {label}\n5 never painted ground")
    for path in (folder / "kinds").iterdir():
        cv2.imwrite(str(path), np.where(cv2.imread(str(path), 0) == OBJECT, 4, UNKNOWN).astype(np.uint8))
    return folder


def test_a_new_kind_takes_what_was_painted_and_leaves_the_rest(data, tmp_path, write_folder, capsys):
    folder, mine = paint_barrels(write_folder(tmp_path / "camera", range(6))), tmp_path / "mine"
    done = adapt(str(folder), str(mine), preset="default", config=str(data / "small.toml"))
    assert (done.new_kinds, done.frames, done.held_out) == ({"barrel": SOLID}, 6, 2)
    assert done.after["IoU of barrel"] > done.before["IoU of barrel"] == 0
    assert list(done.bundle.kinds.items()) == [*SHIPPED_KINDS.items(), ("barrel", SOLID)]
    bgr, truth = labelled_pictures(data / "unseen")[0].read()
    before, after = (Labeler(model=model, config=data / "small.toml").update(bgr, 0) for model in (None, mine))
    barrel = after.kinds == len(SHIPPED_KINDS)
    assert barrel[truth == OBJECT].mean() > 0.7
    assert barrel[truth != OBJECT].mean() < 0.05
    assert (after.kinds == before.kinds)[truth <= GROUND].mean() > 0.7

    evaluate.command(folder, model=mine)
    assert float(re.search(r"barrel +\| +([0-9.]+)", capsys.readouterr().out)[1]) > 70


def test_a_new_kind_of_object_gives_things(data, tmp_path, write_folder):
    folder = paint_barrels(write_folder(tmp_path / "camera", range(6)), "object")
    config = tmp_path / "passes.toml"  # at 30 tokens, the whole of a made-up scene is one object
    config.write_text((data / "small.toml").read_text().replace("encoder.pixels = 6000\n", ""))
    labeler = Labeler(model=adapt(folder, tmp_path / "mine", preset="default", config=config).bundle)
    frames = [picture.read() for picture in labelled_pictures(data / "video")]
    results = [labeler.update(bgr, index * 10**8) for index, (bgr, _) in enumerate(frames)]
    [barrel] = {thing.id for result in results for thing in result.things if thing.kind == "barrel"}
    for result, (_, truth) in zip(results, frames, strict=True):
        assert (result.instances == barrel)[truth == OBJECT].mean() > 0.7


def test_only_new_ground_is_said_to_be_passable():
    assert "passable (pond) unless" in about_new_kinds({"barrel": SOLID, "pond": GROUND})
    assert about_new_kinds({"barrel": SOLID}) == "New kinds: barrel (solid)."


def test_one_kind_painted_alone_is_enough_for_a_key(data, tmp_path, write_folder):
    folder = paint_barrels(write_folder(tmp_path / "camera", [200] * 3, range(3)))
    for name in ("1.png", "2.png"):
        (folder / "kinds" / name).unlink()
    training_set = clip_training_set(
        partial(open_recorded, folder / "images"), folder, open_model("default", None), SHIPPED_KINDS, 1
    )
    assert set(np.unique(training_set.examples[0].read()[1])) == {
        training_set.sets.of(["barrel"]),
        training_set.sets.any,
    }


def test_a_model_with_no_encoder_says_that_it_learns_only_classes(tmp_path, write_folder, caplog):
    training_set = folder_training_set(
        labelled_pictures(paint_barrels(write_folder(tmp_path, range(1)))), open_model("paper", None)
    )
    assert "only the classes" in caplog.text
    assert set(np.unique(training_set.sets.labels(training_set.examples[0].read()[1]))) == {SOLID, UNKNOWN}


def test_keys_of_one_class_are_refused(data, tmp_path):
    with pytest.raises(InputError, match=r"only ground.*at least two") as refusal:
        training_set_of(data / "video" / "images", strip((GROUND, 5), (UNKNOWN, 5)), tmp_path)
    assert "--binary" not in str(refusal.value)


def test_a_class_that_is_never_true_is_left_out_of_the_trial():
    confusion = Confusion()
    confusion.add(STREET, strip((GROUND, 100)))
    figures = confusion.figures(true_classes_only=True)
    assert (confusion.figures()["miou"], figures["miou"]) == (30, 60)
    assert table(("", ""), [("IoU", figures["object_iou"])]).split()[-2] == "-"


def test_a_labelled_folder_holds_the_pictures_that_a_source_would(tmp_path, write_folder):
    images = write_folder(tmp_path, range(2)) / "images"
    (images / "1.png").rename(images / "1.ppm")
    assert [picture.image_path for picture in labelled_pictures(tmp_path)] == list_pictures(images)


def test_people_repainted_in_one_scene_stay_people_in_another(shared_data, tmp_path):
    """The hardest case: the people who are called poles are real ones."""
    pictures = [cv2.imread(str(path)) for path in sorted((shared_data / "pictures/people").iterdir())[::25]]
    with open_recorded(shared_data / "clips/train/street-ecuador.mp4", stride=20) as source:
        taught = [frame.bgr for frame in source]

    def people(labeler, frames):
        return [
            labeler.reset() or labeler.update(bgr, 0).kinds == list(SHIPPED_KINDS).index("person") for bgr in frames
        ]

    shipped, folder = Labeler("fast"), tmp_path / "scene"
    for name in ("images", "kinds"):
        (folder / name).mkdir(parents=True)
    (folder / "kinds.txt").write_text("1 pole\n")
    for index, (bgr, mask) in enumerate(zip(taught, people(shipped, taught), strict=True)):
        cv2.imwrite(str(folder / f"images/{index}.png"), bgr)
        cv2.imwrite(str(folder / f"kinds/{index}.png"), np.where(mask, 1, 255).astype(np.uint8))
    adapt(folder, tmp_path / "mine", preset="fast")
    adapted = Labeler(model=tmp_path / "mine")
    here, elsewhere = (
        sum(map(np.sum, people(adapted, each))) / sum(map(np.sum, people(shipped, each))) for each in (taught, pictures)
    )
    assert here < 0.3
    assert elsewhere > 0.9


def test_one_clip_or_one_new_kind_needs_no_list(tmp_path):
    with pytest.raises(InputError, match=r"^missing\.mp4 does not exist"):
        adapt(tmp_path, tmp_path / "mine", new_kind="kerb=ground", clips="missing.mp4")
