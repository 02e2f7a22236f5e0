"""A mask file gives the same ids however it was saved, and a smoothed edge is no class."""

import cv2
import numpy as np
import pytest
from PIL import Image

from skyground.errors import InputError
from skyground.models.classes import PALETTE
from skyground.models.labelsets.keys import read_keys
from skyground.models.labelsets.masks import read_ids, voc_colour

IDS = np.array([[0, 0, 1, 2], [3, 4, 255, 2]], np.uint8)
VOC = np.array([voc_colour(label) for label in range(256)], np.uint8)


def save(path, pixels, palette=None):
    if palette is None:
        cv2.imwrite(str(path), pixels)
    else:
        image = Image.fromarray(pixels)
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
        image.save(path)
    return path


@pytest.mark.parametrize(
    ("pixels", "palette"),
    [
        (IDS, None),
        (IDS.astype(np.uint16), None),
        (np.dstack([IDS] * 3), None),
        (np.dstack([IDS] * 3).astype(np.uint16), None),
        (IDS, VOC),
        (IDS, np.random.default_rng(0).integers(0, 256, (256, 3))),
        (5 - np.minimum(IDS, 5), [[level] * 3 for level in (255, 4, 3, 2, 1, 0)]),
        (5 - np.minimum(IDS, 5), PALETTE[[255, 4, 3, 2, 1, 0]]),
    ],
)
def test_labels_and_keys_read_alike(tmp_path, pixels, palette):
    ids = read_ids(save(tmp_path / "a.png", pixels, palette))
    assert (ids.dtype, ids.tolist()) == (np.uint8, IDS.tolist())
    assert read_keys(tmp_path)["a"].read().tolist() == IDS.tolist()


@pytest.mark.parametrize(("label", "palette"), [(255, PALETTE), (0, VOC)])
def test_a_mask_that_is_all_black_keeps_its_index(tmp_path, label, palette):
    assert read_ids(save(tmp_path / "a.png", np.uint8([[label]]), palette)).tolist() == [[label]]


def test_what_holds_no_ids_is_refused_by_name(tmp_path):
    save(tmp_path / "colour.png", VOC[IDS])
    save(tmp_path / "deep.png", np.uint16([[300]]))
    (tmp_path / "empty.png").touch()
    for name in ("colour.png", "deep.png", "empty.png", "absent.png"):
        with pytest.raises(InputError, match=name):
            read_ids(tmp_path / name)


def smoothed(colours, scale):
    """Two discs that overlap, drawn large and shrunk. Returns the picture, and each pixel's share of the discs."""
    large = np.zeros((60 * scale, 80 * scale), np.uint8)
    for label, x in ((1, 30), (2, 50)):
        cv2.circle(large, (x * scale, 30 * scale), 18 * scale, label, -1)
    planes = (np.uint8(colours)[large], (large > 0).astype(np.float32))
    return [cv2.resize(plane, (80, 60), interpolation=cv2.INTER_AREA) for plane in planes]


@pytest.mark.parametrize("scale", [2, 4, 16])
def test_a_smoothed_edge_is_void_and_a_thin_class_is_kept(tmp_path, scale):
    picture, _ = smoothed([(0, 0, 0), (80, 50, 250), (90, 200, 30)], scale)
    picture[2, 5:70] = (255, 9, 9)
    save(tmp_path / "a.png", picture)
    keys = read_keys(tmp_path)
    assert keys.titles == {0: "#000000", 1: "#0909ff", 2: "#1ec85a", 3: "#fa3250"}
    assert 0 < (keys["a"].read() == 255).mean() < 0.06


@pytest.mark.parametrize("colour", [(80, 50, 250), (255, 255, 255), (0, 0, 100)])
@pytest.mark.parametrize("scale", [2, 4, 16])
def test_binary_cuts_a_smoothed_edge_in_its_middle(tmp_path, colour, scale):
    picture, share = smoothed([(0, 0, 0), colour, colour], scale)
    save(tmp_path / "a.png", picture)
    clear = abs(share - 0.5) > 0.02
    assert np.array_equal(read_keys(tmp_path, binary=True)["a"].read()[clear], share[clear] > 0.5)


def test_thin_ids_between_others_are_classes(tmp_path):
    ids = np.repeat(np.uint8([[0] * 5 + [1, 2] + [3] * 5]), 8, axis=0)
    save(tmp_path / "a.png", ids)
    assert np.array_equal(read_keys(tmp_path)["a"].read(), ids)
