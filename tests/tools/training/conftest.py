"""Tiny labelled data: flat bands and boxes whose colours give their classes away."""

import av
import cv2
import numpy as np
import pytest

COLOURS = np.array([(230, 180, 120), (70, 70, 70), (60, 90, 170), (40, 150, 50), (200, 40, 200)], np.uint8)


@pytest.fixture(scope="session", autouse=True)
def lightgbm():
    try:
        return pytest.importorskip("lightgbm")
    except OSError as error:
        pytest.skip(f"LightGBM needs the system's libgomp: {error}")


def scene(seed, shift=0):
    rng = np.random.default_rng(seed)
    labels = np.zeros((96, 192), np.uint8)
    labels[rng.integers(40, 56) :] = 1
    for label, left in zip(rng.permutation([2, 3, 4]), (6, 46, 86), strict=True):
        labels[rng.integers(15, 30) : rng.integers(60, 75), left : left + rng.integers(24, 36)] = label
    grain = cv2.resize(rng.normal(0, 8, (24, 48, 3)), (192, 96))
    bgr = np.clip(COLOURS[labels] + grain, 0, 255).astype(np.uint8)
    return np.roll(bgr, shift, 1)[:, :128].copy(), np.roll(labels, shift, 1)[:, :128].copy()


@pytest.fixture(scope="session")
def write_folder():
    def write(folder, seeds, shifts=None):
        for name in ("images", "labels"):
            (folder / name).mkdir(parents=True)
        for index, seed in enumerate(seeds):
            for name, picture in zip(("images", "labels"), scene(seed, shifts[index] if shifts else 0), strict=True):
                cv2.imwrite(str(folder / name / f"{index}.png"), picture)
        return folder

    return write


@pytest.fixture(scope="session")
def data(tmp_path_factory, write_folder):
    root = tmp_path_factory.mktemp("data")
    write_folder(root / "stills", range(34))
    write_folder(root / "unseen", range(100, 104))
    write_folder(root / "video", [200] * 8, range(8))
    (root / "clips").mkdir()
    for seed in (300, 301):
        with av.open(root / "clips" / f"{seed}.mp4", "w") as clip:
            stream = clip.add_stream("mpeg4", rate=10, width=128, height=96, bit_rate=10**6)
            for shift in range(12):
                clip.mux(stream.encode(av.VideoFrame.from_ndarray(scene(seed, shift)[0], "bgr24")))
            clip.mux(stream.encode())
    (root / "small.toml").write_text(
        "picture.pixels = 12288\nencoder.pixels = 6000\nsegmenter.merge_limit = 200\n"
        "[training]\nboosting_rounds = 12\nlearning_rate = 0.3\nleast_leaf_rows = 5\nleaf_penalty = 1\n"
        "augmented_copies = 0\nclip_frames = 20\nself_training_rounds = 1\n"
    )
    return root
