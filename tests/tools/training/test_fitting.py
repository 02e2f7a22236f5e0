"""The parts of training: rows, boosting, self-training, calibration, metrics and labelled folders."""

import cv2
import numpy as np
import pytest

from skyground.configs.settings import TrainingSettings
from skyground.errors import InputError
from skyground.models.encoder import Encoder, ReadoutTerm, softmax
from skyground.models.labelsets.folders import labelled_pictures
from skyground.models.labelsets.kind_sets import KindSets
from skyground.models.trees import schema
from skyground.models.trees.classifier import Classifier
from skyground.stream.sources.rendered import RenderedDrive
from skyground.tools.evaluation.metrics import Confusion, confidence_histogram, expected_calibration_error, flicker
from skyground.tools.training.readout import fit_readout, sample_points
from skyground.tools.training.trees.boosting import extend_trees, fit_trees
from skyground.tools.training.trees.recipe import fit_temperature
from skyground.tools.training.trees.rows import Rows, draw
from skyground.tools.training.trees.self_training import confident_labels, self_train

QUICK = TrainingSettings(boosting_rounds=40, learning_rate=0.4, least_leaf_rows=5, leaf_penalty=0)


def rows_of(labels, shares=None, groups=("lab",)):
    """Every column holds the label."""
    features = np.tile(np.array(labels, np.float32)[:, None], len(schema.columns(groups)))
    shares = np.eye(6)[labels] if shares is None else shares
    return Rows(groups, features, np.array(shares, np.float32), np.ones(len(labels), np.float32))


def test_drawn_rows_stand_for_all_the_pixels():
    rng = np.random.default_rng(0)
    areas, interest = rng.uniform(1, 900, (2, 300)).astype(np.float32)
    estimates = [
        weights[chosen < 100].sum() for chosen, weights in (draw(areas, interest, 60, rng) for _ in range(400))
    ]
    assert np.mean(estimates) == pytest.approx(areas[:100].sum() / areas.sum(), rel=0.05)


def test_mixed_regions_teach_their_shares_and_low_homogeneity():
    labels = list(range(6)) * 50
    shares = np.eye(6)[labels]
    shares[5::6] = 0, 0.7, 0, 0, 0.3, 0
    rows = rows_of(labels, shares)
    posteriors, homogeneity = Classifier(fit_trees(rows, QUICK, 1)).score(rows.features[:6].T)
    np.testing.assert_allclose(posteriors.T, shares[:6, :5], atol=0.03)
    assert homogeneity[:5].min() > 0.9 > 0.1 > homogeneity[5]


def test_extending_corrects_the_trees_and_keeps_them():
    first = fit_trees(rows_of(list(range(5)) * 40), QUICK.model_copy(update={"boosting_rounds": 4}), 1)
    rows = rows_of(list(range(5)) * 40, np.eye(6)[[0, 1, 3, 3, 4] * 40])
    extended = extend_trees(first, rows, QUICK, 1)
    assert Classifier(extended).score(rows.features[:5].T)[0].argmax(axis=0).tolist() == [0, 1, 3, 3, 4]
    assert extended.main.num_tree > first.main.num_tree


def test_blanking_touches_only_motion():
    rows = rows_of([0] * 400, groups=("lab", "flow")).without_motion(0.25, np.random.default_rng(0))
    assert not np.isnan(rows.only(("lab",)).features).any()
    assert np.isnan(rows.only(("flow",)).features).all(axis=1).mean() == pytest.approx(0.25, abs=0.06)


def test_only_confident_homogeneous_regions_are_pooled():
    posteriors = np.array([[0.85, 0.15, 0, 0, 0], [0.85, 0.15, 0, 0, 0], [0.7, 0.3, 0, 0, 0], [0, 0.1, 0.5, 0.4, 0]])
    assert confident_labels(posteriors, np.array([0.9, 0.7, 0.9, 0.9])).tolist() == [0, -1, -1, 5]


def test_the_pool_only_grows_until_every_fifth_round():
    labelled, pool_sizes = rows_of(list(range(5)) * 10), []
    trees = fit_trees(labelled, QUICK, 1)
    turns = iter(np.eye(6))  # in each round, one more candidate is confident, and it alone

    def refit(rows):
        pool_sizes.append(len(rows) - len(labelled))
        return trees

    settings = QUICK.model_copy(update={"self_training_rounds": 6})
    list(self_train(trees, labelled, rows_of([0] * 6), lambda _: (np.eye(5)[[0] * 6], next(turns)), refit, settings))
    assert pool_sizes == [1, 2, 3, 4, 1, 2]


def test_the_temperature_undoes_overconfidence():
    logits = np.random.default_rng(0).normal(0, 1, (5, 500)).astype(np.float32)
    assert fit_temperature(softmax(1.8 * logits).T, softmax(logits).T) == pytest.approx(1.8, rel=0.04)


def test_figures_on_a_worked_example():
    confusion = Confusion()
    truth = np.array([0, 0, 1, 1, 2, 3, 4, 4, 5, 255], np.uint8)
    confusion.add(np.array([0, 255, 1, 1, 3, 3, 4, 1, 2, 0], np.uint8), truth)
    np.testing.assert_allclose(confusion.iou, [50, 200 / 3, 0, 50, 50])
    figures = confusion.figures()
    assert figures["main_accuracy"] == pytest.approx(700 / 9)
    assert figures["main_class_mean"] == pytest.approx((50 + 100 + 80) / 3)
    assert (figures["sub_vertical_accuracy"], figures["objects_called_sky_or_ground"]) == (50, 50)


def test_calibration_error_is_the_gap():
    truth = np.array([0] * 6 + [1] * 4, np.uint8)
    histogram = confidence_histogram(np.full(10, 0.9, np.float32), np.zeros(10, np.uint8), truth)
    assert expected_calibration_error(histogram) == pytest.approx(30)


def test_flicker_follows_the_flow():
    before = np.tile(np.array([0, 0, 1, 1], np.uint8), (2, 1))
    after = np.tile(np.array([0, 0, 0, 1], np.uint8), (2, 1))
    still = np.dstack(np.meshgrid(np.arange(4), np.arange(2))).astype(np.float32)
    assert (flicker(after, before, still), flicker(after, before, still - np.float32([1, 0]))) == (25, 0)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (None, "has no labels"),
        (np.full((96, 128), 9, np.uint8), "class ids"),
        (np.zeros((4, 6), np.uint8), "is 6x4, but"),
    ],
)
def test_bad_labels_are_named(tmp_path, write_folder, labels, cause):
    path = write_folder(tmp_path, [0]) / "labels" / "0.png"
    path.unlink()
    if labels is not None:
        cv2.imwrite(str(path), labels)
    with pytest.raises(InputError, match=cause):
        labelled_pictures(tmp_path)[0].read()


def test_pictures_come_in_natural_order(data):
    assert [picture.image_path.stem for picture in labelled_pictures(data / "stills")] == list(map(str, range(34)))


def test_extending_with_only_sky_and_ground_keeps_the_sub_vertical_trees():
    first = fit_trees(rows_of(list(range(5)) * 10), QUICK, 1)
    assert extend_trees(first, rows_of([0, 1] * 20), QUICK, 1).sub_vertical is first.sub_vertical


@pytest.mark.parametrize("vague", [5, 255])
def test_vague_labels_do_not_bias_the_readout(vague):
    drive, encoder = RenderedDrive(), Encoder()
    bgr = drive.frame(0).bgr
    tensors = encoder.run(bgr, 30_000)
    before = encoder.posteriors(tensors).argmax(axis=0).astype(np.uint8)
    labels = np.where(np.isin(before, (2, 3)), vague, before).astype(np.uint8)
    inputs, sets = [ReadoutTerm(output="logits"), ReadoutTerm(output="tokens")], KindSets(encoder.spec.kinds)
    points = sample_points(encoder, inputs, bgr, sets.by_label[labels], 30_000, 1500, np.random.default_rng(0))
    spec = fit_readout(encoder.spec, inputs, [points], sets, 0.03)
    assert (Encoder(spec).posteriors(tensors).argmax(axis=0) == before).mean() > 0.96
