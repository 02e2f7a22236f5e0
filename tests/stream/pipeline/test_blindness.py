"""A view that shows nothing is unknown there, and a real one is not, with the shipped models."""

import cv2
import numpy as np
import pytest

from skyground import Labeler
from skyground.models.classes import GROUND, SKY, UNKNOWN
from skyground.stream.sources.rendered import RenderedDrive

PARTS = {"all": np.s_[:, :], "lower": np.s_[120:, :], "left": np.s_[:, :160]}
INSIDE = {"all": np.s_[:, :], "lower": np.s_[145:, :], "left": np.s_[:, :135]}
Y, X = np.mgrid[:240, :320]
COVERS = {"all": Y >= 0, "third": Y >= 160, "quarter": Y >= 180, "blob": np.hypot(X - 160, Y - 180) < 55}


@pytest.fixture(scope="module", params=["default", "fast", "paper"])
def labeler(request):
    return Labeler(request.param)


def alone(labeler, bgr):
    labeler.reset()
    return labeler.update(bgr, 0).labels


def noisy(bgr, sigma, seed=0):
    return np.clip(np.random.default_rng(seed).normal(bgr, sigma), 0, 255).round().astype(np.uint8)


def spoiled(bgr, part, how, seed=0):
    """`how` is "blur", or the colour of a cover with a gradient. Both have a soft edge, noise and a clock."""
    mask = np.zeros(bgr.shape)
    mask[PARTS[part]] = 1
    over = cv2.GaussianBlur(bgr, (0, 0), 10) if how == "blur" else np.linspace(0.8, 1, 240)[:, None, None] * how
    mask = cv2.GaussianBlur(mask, (0, 0), 3)
    bgr = noisy(mask * over + (1 - mask) * bgr, 2, seed)
    return cv2.putText(bgr, f"2031-05-06 12:34:{seed:02}", (8, 228), 0, 0.45, (255, 255, 255), 1, cv2.LINE_AA)


@pytest.mark.parametrize(
    ("part", "how"),
    [("all", 110), ("all", "blur"), ("lower", 10), ("lower", 300), ("left", (40, 60, 170)), ("left", "blur")],
    ids=str,
)
def test_a_covered_or_blurred_part_is_unknown(labeler, frames, part, how):
    labels = alone(labeler, spoiled(frames[0].bgr, part, how))
    assert (labels[INSIDE[part]] == UNKNOWN).mean() > 0.97
    assert not (labels[INSIDE[part]] == GROUND).any()
    if part == "left":
        assert (labels[:, 200:] == UNKNOWN).mean() < 0.02


@pytest.mark.parametrize("size", [(96, 72), (240, 426), (1242, 375), (1280, 720)])
def test_any_frame_size_is_judged_alike(labeler, size):
    bgr = next(iter(RenderedDrive(*size))).bgr.copy()
    assert (alone(labeler, bgr) == UNKNOWN).mean() < 0.01
    bgr[size[1] // 2 :] = 90
    assert (alone(labeler, noisy(bgr, 2))[size[1] * 2 // 3 :] == UNKNOWN).all()


@pytest.mark.parametrize("view", ["white sky", "dusk", "haze", "motion"])
def test_a_poor_but_real_view_stays_labelled(labeler, drive, frames, view):
    bgr, sky = frames[0].bgr, drive.labels(0) == SKY
    bgr = {
        "white sky": np.where(sky[..., None], np.uint8(255), bgr),
        "dusk": noisy(0.3 * bgr, 1),
        "haze": noisy(0.4 * bgr + 120, 1),
        "motion": np.vstack([bgr[:160], cv2.blur(bgr, (1, 9))[160:]]),
    }[view]
    assert (alone(labeler, bgr) == UNKNOWN).mean() < 0.02


@pytest.mark.parametrize("how", [110, "blur"])
def test_a_stream_is_unknown_just_while_it_is_blind(labeler, drive, frames, how):
    labeler.reset()
    for index, frame in enumerate(frames[:14]):
        blind = 3 <= index < 11
        labels = labeler.update(spoiled(frame.bgr, "lower", how, index) if blind else frame.bgr, frame.stamp_ns).labels
        if blind:
            assert (labels[INSIDE["lower"]] == UNKNOWN).all()
        else:
            assert (labels[drive.labels(index) == GROUND] == GROUND).mean() > 0.7


def under_gain(bgr, cover, level, seed, sigma=2.5):
    """A cover as a sensor at high gain shows it: its noise is smeared over a few pixels, and compressed."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(240, 320)), (0, 0), 0.9)
    bgr = np.where(cover[..., None], (level + sigma * noise / noise.std())[..., None], bgr).round().astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)


@pytest.mark.parametrize("shape", COVERS)
@pytest.mark.parametrize("held", [False, True], ids=["fresh noise", "noise held still"])
def test_a_noisy_cover_is_never_ground(labeler, frames, shape, held):
    labeler.reset()
    labeler.update(frames[0].bgr, frames[0].stamp_ns)
    inside = cv2.erode(COVERS[shape].astype(np.uint8), np.ones((41, 41), np.uint8)) > 0
    # Fresh noise is too bright to be told in one picture. A blob must be dark, or it could be smooth asphalt.
    held = held or shape == "blob"
    level = 20 if held else 110
    for frame in frames[1:4]:
        bgr = under_gain(frame.bgr, COVERS[shape], level, *((0, 1.4) if held else (frame.index,)))
        labels = labeler.update(bgr, frame.stamp_ns).labels
        assert not (labels[inside] == GROUND).any()
        assert shape == "blob" or (labels[inside] == UNKNOWN).all()


def test_one_picture_of_dim_noise_is_unknown(labeler, frames):
    assert (alone(labeler, under_gain(frames[0].bgr, COVERS["all"], 25, 0)) == UNKNOWN).all()


@pytest.mark.parametrize("step", [0, 3])
def test_gravel_that_looks_like_noise_is_seen_because_it_lasts(frames, step):
    labeler = Labeler("fast")
    gravel = under_gain(frames[0].bgr, COVERS["all"], 110, 0)
    for index, frame in enumerate(frames[:3]):
        bgr = noisy(np.roll(gravel, step * index, axis=0), 1, index)
        assert not (labeler.update(bgr, frame.stamp_ns).labels == UNKNOWN).any()


def test_a_stretch_of_smooth_asphalt_that_shows_only_noise_is_still_ground(labeler, frames):
    lane = np.zeros((240, 320), np.bool_)
    lane[140:, 100:220] = True
    labeler.reset()
    for frame in frames[:4]:
        labels = labeler.update(under_gain(frame.bgr, lane, 70, frame.index), frame.stamp_ns).labels
        assert not (labels[lane] == UNKNOWN).any()
