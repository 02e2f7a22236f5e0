import numpy as np
import pytest

from skyground.configs.propagation.settings import load_settings
from skyground.errors import InputError
from skyground.tools.evaluation.propagation import Tally, report_propagation


def test_the_curve_equals_counting_pixels():
    rng = np.random.default_rng(0)
    truth = rng.choice(np.uint8([0, 1, 2, 9, 255]), 20_000, p=[0.5, 0.3, 0.02, 0.08, 0.1])
    confidence = rng.uniform(0.34, 1, len(truth)).astype(np.float32)
    labels = np.where((rng.random(len(truth)) < confidence) & (truth < 3), truth, 1).astype(np.uint8)
    tally = Tally(3)
    for half in (np.s_[:9000], np.s_[9000:]):
        tally.add(labels[half], confidence[half], truth[half])
    curve = tally.curve(outliers=[9])
    assert curve[0].density == 100
    for point in curve[:90:10]:
        kept = confidence >= point.threshold
        by_class = [100 * (labels == truth)[kept & (truth == label)].mean() for label in range(3)]
        assert point.density == pytest.approx(100 * kept[truth < 3].mean(), abs=0.05)
        assert point.global_accuracy == pytest.approx(100 * (labels == truth)[kept & (truth < 3)].mean(), abs=0.05)
        assert point.class_accuracy == pytest.approx(np.mean(by_class), abs=0.2)
        assert point.large_class_accuracy == pytest.approx(np.mean(by_class[:2]), abs=0.05)
        assert point.small_class_accuracy == pytest.approx(by_class[2], abs=0.5)
        assert point.outliers_uncertain == pytest.approx(100 * (~kept)[truth == 9].mean(), abs=0.1)


def test_the_report_covers_every_stage_and_outliers_stay_uncertain(clip):
    pytest.importorskip("matplotlib")
    (clip.labels / "4.png").unlink()
    plot = clip.root / "curves.png"
    report = report_propagation(clip.root, load_settings("paper", clip.config), every=6, outliers=[7], plot=plot)
    assert list(report.curves) == ["S1", "S2", "S3", "S4", "S5"]
    assert report.seconds.keys() >= {"links", *report.curves}
    assert report.large_classes == [0, 3]
    assert report.curves["S3"][0].global_accuracy > 95
    assert next(point for point in report.curves["S3"] if point.density < 80).outliers_uncertain > 80
    assert "| S5" in report.text()
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_two_masks_leave_nothing_to_score(clip):
    for k in range(1, 13):
        (clip.labels / f"{k}.png").unlink()
    with pytest.raises(InputError, match="at least three labelled pictures"):
        report_propagation(clip.root, load_settings())


def test_a_plot_is_replaced_only_with_overwrite(clip, cli):
    pytest.importorskip("matplotlib")
    (clip.root / "c.png").write_text("old")
    arguments = ["evaluate", ".", "--propagation", "--preset", "paper", "--config", "quick.toml", "--plot", "c.png"]
    assert "pass --overwrite" in cli(*arguments, cwd=clip.root).stderr
    assert cli(*arguments, "--overwrite", cwd=clip.root).returncode == 0
    assert (clip.root / "c.png").read_bytes().startswith(b"\x89PNG")
