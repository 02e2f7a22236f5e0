import os
import time

import av
import cv2
import numpy as np
import pytest

from skyground import propagate
from skyground.errors import InputError, SettingsError
from skyground.models.labelsets.png import encode_png
from skyground.tools.doubt import next_to_label
from skyground.tools.pages.key_folder import open_key_folder
from skyground.tools.propagation.outputs import frame_thresholds, tint


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def test_a_video_gives_masks_confidence_cutouts_and_an_overlay(clip, cli):
    with av.open(str(clip.root / "ball.mkv"), "w") as video:
        stream = video.add_stream("ffv1", 10, width=128, height=72, pix_fmt="bgr0")
        for k in range(14):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(read(clip.images / f"{k}.png"), "bgr24")))
        video.mux(stream.encode())
    cv2.imwrite(str(clip.keys / "000000.png"), clip.truths[0])
    cv2.imwrite(str(clip.keys / "frame_000013.png"), clip.truths[13])
    arguments = "propagate ball.mkv --keys keys --masks masks --config quick.toml --confidence sure --cutouts cut"
    more = "--cutout-class 7 --overlay tint.mp4 --threshold 4-6:0.98"
    done = cli(*arguments.split(), *more.split(), cwd=clip.root)
    assert done.returncode == 0, done.stderr

    masks, sure, cut = (
        [read(path) for path in sorted((clip.root / name).iterdir())] for name in ("masks", "sure", "cut")
    )
    assert [k for k, mask in enumerate(masks) if (mask == 255).any()] == [4, 5, 6]
    assert sure[5][masks[5] == 255].max() <= 250 <= sure[5][masks[5] != 255].min()
    assert len(masks) == 14
    assert (np.array(masks) == clip.truths).mean() > 0.93
    assert cut[8][42, 65].tolist() == [*read(clip.images / "8.png")[42, 65], 255]
    assert not cut[8][:15].any()
    with av.open(str(clip.root / "tint.mp4")) as video:
        assert len(list(video.decode(video=0))) == 14
    assert 3 <= int(done.stdout.split("Label next: ")[1][:6]) <= 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--masks labels", "holds PNG files already"),
        ("--masks out/masks --confidence labels", "holds PNG files already"),
        ("--masks keys --overwrite", "would replace the source keys"),
        ("--masks new/../keys --overwrite", "would replace the source keys"),
        ("--masks out --overlay new/../quick.toml --config quick.toml --overwrite", "would replace"),
        ("--masks out --cutouts images --overwrite", "would replace the source"),
        ("--masks out --confidence ./out", "another output"),
        ("--masks out --threshold 20-:0.9", "covers no frame"),
        ("--masks out --cutouts cut --cutout-class 2", "is in no key mask"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(clip, cli, arguments, message):
    clip.add_keys(0, 13)
    before = {path: path.read_bytes() for path in clip.root.rglob("*.png")}
    done = cli("propagate", "images", "--keys", "keys", *arguments.split(), cwd=clip.root)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in clip.root.rglob("*.png")} == before
    assert not (clip.root / "out").exists()


@pytest.mark.parametrize("arguments", ["propagate --masks out", "adapt --out out --fps 5"])
def test_sigterm_removes_the_frames_that_wait_on_disk(clip, start_cli, arguments):
    if "adapt" in arguments:
        pytest.importorskip("lightgbm")
    cv2.imwrite(str(clip.keys / "13.png"), np.minimum(clip.truths[13], 4))
    (scratch := clip.root / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    process = start_cli(*arguments.split(), "images", "--keys", "keys", cwd=clip.root, env=environment)
    while not any(scratch.glob("skyground-*/*.npy")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.terminate()
    assert process.wait(60) == 143
    assert not any(scratch.glob("skyground-*"))


def test_a_partial_source_is_labelled_and_then_reported(clip, cli):
    clip.add_keys(0, 13)
    (clip.images / "5.png").write_bytes((clip.images / "5.png").read_bytes()[:60])
    done = cli("propagate", "images", "--keys", "keys", "--masks", "masks", "--config", "quick.toml", cwd=clip.root)
    assert (done.returncode, "is partial" in done.stderr) == (3, True)
    assert sorted(int(path.stem) for path in (clip.root / "masks").iterdir()) == [k for k in range(14) if k != 5]


def test_the_function_takes_plain_values_and_returns_what_the_command_prints(clip):
    clip.add_keys(0, 12)
    out = clip.root / "masks"
    done = propagate(str(clip.images), str(clip.keys), masks=str(out), config=clip.config, threshold=0.9, stride=2)
    assert list(done.confidence) == [str(k) for k in range(0, 14, 2)]
    assert done.confidence["0"] == 1 > done.confidence[done.label_next]
    assert 1 > done.density == pytest.approx(np.mean([read(path) != 255 for path in out.iterdir()]))
    assert not done.partial


def test_keys_of_another_source_are_refused(clip):
    with open_key_folder(clip.keys, clip.labels) as folder:
        folder.store("0", encode_png(clip.truths[0]))
    with pytest.raises(InputError, match="not made from"):
        propagate(clip.images, clip.keys, masks=clip.root / "masks")
    assert not (clip.root / "masks").exists()


def test_a_users_own_classes_get_tints_of_their_own():
    labels = np.uint8([[*range(64), 255]])
    assert len(np.unique(tint(np.zeros((1, 65, 3), np.uint8), labels, {})[0], axis=0)) == 65


def test_a_range_overrides_the_plain_threshold():
    thresholds = frame_thresholds(["131-:.99", "0.5", "51 - 130: 0.97", "7:1"], range(10_000))
    assert [thresholds[k] for k in (6, 7, 8, 50, 51, 130, 131, 9999)] == [0.5, 1, 0.5, 0.5, 0.97, 0.97, 0.99, 0.99]
    assert frame_thresholds([], [3]) == [0]


@pytest.mark.parametrize("texts", [["90"], ["0,9"], ["nan"], ["-0.1"], ["1-5"], ["0.5", "0.6"], ["1-5:0.5", "5-:0.6"]])
def test_a_bad_threshold_is_refused(texts):
    with pytest.raises(SettingsError, match="`threshold`"):
        frame_thresholds(texts, range(10))


def test_the_next_frame_to_label_is_doubtful_and_far_from_a_key():
    doubts = np.full(61, 0.1)
    assert next_to_label(doubts, [0, 60]) == 30
    doubts[[1, 45]] = 0.3, 0.2
    assert next_to_label(doubts, [0, 60]) == 45
    assert next_to_label([0.1, 0.2], [0, 1]) is None
