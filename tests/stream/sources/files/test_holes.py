"""Damage in the middle of a source: no garbled frame is given out, and the others keep their indices."""

import av
import numpy as np
import pytest
from support.media import numbered, read, write_video

X264 = "keyint=8:min-keyint=8:scenecut=0:b-adapt=0:"
CODECS = {
    "h264": {"options": {"crf": "10", "x264-params": X264 + "bframes=0"}},
    "h264 with B-frames": {"options": {"crf": "10", "x264-params": X264 + "bframes=3"}},
    "h264 with open groups": {"options": {"crf": "10", "x264-params": X264 + "bframes=2:open-gop=1"}},
    "h265": {"codec": "libx265", "options": {"crf": "10", "x265-params": X264 + "log-level=none:pools=none"}},
    "vp9": {"codec": "libvpx-vp9", "options": {"g": "8", "crf": "4", "b": "9M", "deadline": "realtime"}},
    "mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "options": {"qmax": "2"}},
}


def assert_only_whole_frames(frames, whole, slack_ns):
    for position, frame in enumerate(frames):
        np.testing.assert_array_equal(frame.bgr, whole[frame.index].bgr)
        assert frame.drops == frame.index - position
        assert frame.stamp_ns == pytest.approx(whole[frame.index].stamp_ns, abs=slack_ns)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *((codec, suffix) for codec in CODECS for suffix in ("mp4", "mkv")),
        *((codec, "ts") for codec in CODECS if codec.startswith("h26")),
        ("h264 with B-frames", "avi"),
        ("mjpeg", "avi"),
    ],
)
def test_a_hole_in_a_video(tmp_path, codec, suffix):
    path = write_video(tmp_path / f"a.{suffix}", numbered(40), **CODECS[codec])
    (whole, partial), clean = read(path), path.read_bytes()
    assert (len(whole), partial) == (40, False)
    for share in (0.3, 0.4, 0.5):
        start = int(len(clean) * share)
        path.write_bytes(clean[:start] + bytes(4096) + clean[start + 4096 :])
        frames, partial = read(path)
        assert (partial, frames[0].index, frames[-1].index) == (True, 0, 39)
        assert 20 <= len(frames) < 40
        assert_only_whole_frames(frames, whole, 2e8 if suffix == "avi" else 0)  # AVI has no times of showing


def test_a_torn_first_frame_keeps_its_index_and_only_chosen_frames_are_drops(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(12), **CODECS["h264"])
    with av.open(path) as container:
        first = next(container.demux())
        start = first.pos + first.size - 400
    clean = path.read_bytes()
    path.write_bytes(clean[:start] + bytes(300) + clean[start + 300 :])
    assert [(frame.index, frame.drops) for frame in read(path, stride=2)[0]] == [(8, 4), (10, 4)]
