"""What adapting learns from a clip, and how it is judged."""

from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from skyground.errors import InputError
from skyground.models.bundle import open_model
from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID, UNKNOWN, VERTICAL
from skyground.models.training.folders import labelled_pictures
from skyground.stream.sources.files.pictures import list_pictures
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation.metrics import Confusion
from skyground.tools.evaluation.tables import table
from skyground.tools.training import adaptation
from skyground.tools.training.adaptation import Corrections, Example, clip_examples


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
    trusted = Corrections([(model_on_key, key)]).trusted(STREET, strip((GROUND, 75), (OBJECT, 25)))
    np.testing.assert_array_equal(trusted, strip((GROUND, 60), (UNKNOWN, 15), (OBJECT, 25)))


def test_a_correction_that_the_keys_make_is_carried_to_other_frames():
    corrections = Corrections([(strip((SOLID, 50), (SKY, 50)), strip((POROUS, 30), (SOLID, 20), (SKY, 50)))])
    propagated = strip((POROUS, 40), (VERTICAL, 20), (SKY, 40))
    np.testing.assert_array_equal(corrections.trusted(strip((SOLID, 60), (SKY, 40)), propagated), propagated)


def test_the_model_keeps_its_view_where_the_labels_leave_it_open():
    labels, predicted = np.uint8([[SKY, UNKNOWN, VERTICAL, VERTICAL]]), np.uint8([[SOLID, OBJECT, POROUS, GROUND]])
    assert Example(lambda: (None, labels), True, predicted).targets()[1].tolist() == [[SKY, OBJECT, POROUS, VERTICAL]]


def examples_of(images, labels, folder):
    """From one key, and a source that does not know its length."""
    cv2.imwrite(str(folder / "0.png"), labels)

    @contextmanager
    def open_source():
        with open_recorded(images) as frames:
            yield iter(frames)

    return clip_examples(open_source, folder, open_model("default", None), 1)


def test_a_key_keeps_its_void_and_its_vertical_and_few_frames_are_held(data, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "_CLIP_EXAMPLES", 2)
    labels = labelled_pictures(data / "video")[0].read()[1]
    labels = np.uint8([SKY, GROUND, VERTICAL, VERTICAL, UNKNOWN])[labels]
    examples = examples_of(data / "video" / "images", labels, tmp_path)
    assert [example.is_key for example in examples] == [True, False]
    np.testing.assert_array_equal(examples[0].read()[1], labels)
    assert UNKNOWN not in examples[0].targets()[1]


def test_keys_of_one_class_are_refused(data, tmp_path):
    with pytest.raises(InputError, match=r"only ground.*at least two") as refusal:
        examples_of(data / "video" / "images", strip((GROUND, 5), (UNKNOWN, 5)), tmp_path)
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
