"""Damage in the middle of a source: no garbled frame is given out, and the others keep their indices."""

import av
import numpy as np
import pytest
from support.media import number_of, numbered, read, write_video
from support.samples import pictures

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


def test_a_hole_in_a_key_frame_whose_count_of_packets_is_0_is_no_join(tmp_path):
    path = write_video(tmp_path / "a.ts", numbered(40), **CODECS["h265"])
    with av.open(path) as container:
        packets = list(container.demux())
    key = [at for at, packet in enumerate(packets) if packet.is_keyframe][2]
    data = np.fromfile(path, np.uint8).reshape(-1, 188)
    first, second, third = (packet.pos // 188 for packet in packets[key : key + 3])
    video = (data[:, 1] % 32 == data[first, 1] % 32) & (data[:, 2] == data[first, 2])
    data[video, 3] = data[video, 3] & 0xF0 | (data[video, 3] - data[first, 3]) % 16
    np.delete(data, np.s_[second : third + 4], axis=0).tofile(path)
    frames, partial = read(path)
    assert (partial, frames[-1].index) == (True, 39)


def test_a_torn_first_frame_keeps_its_index_and_only_chosen_frames_are_drops(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(12), **CODECS["h264"])
    with av.open(path) as container:
        first = next(container.demux())
        start = first.pos + first.size - 400
    clean = path.read_bytes()
    path.write_bytes(clean[:start] + bytes(300) + clean[start + 300 :])
    assert [(frame.index, frame.drops) for frame in read(path, stride=2)[0]] == [(8, 4), (10, 4)]


@pytest.mark.parametrize("codec", ["h264", "h264 with B-frames", "h265", "vp9"])
def test_a_hole_near_the_start_of_matroska(tmp_path, codec):
    path = write_video(tmp_path / "a.mkv", numbered(24), **CODECS[codec])
    (whole, _), clean = read(path), path.read_bytes()
    first_cluster = clean.index(b"\x1f\x43\xb6\x75")
    for start in range(first_cluster, first_cluster + 9000, 1500):
        path.write_bytes(clean[:start] + bytes(4096) + clean[start + 4096 :])
        frames, partial = read(path)
        assert (partial, frames[-1].index) == (True, 23)
        assert_only_whole_frames(frames, whole, 0)


def test_a_torn_key_frame_that_is_no_longer_flagged_keeps_its_place(tmp_path):
    path = write_video(tmp_path / "a.mkv", pictures(24), **CODECS["h264"])
    clean = path.read_bytes()
    start = clean.index(b"x264 - core")
    path.write_bytes(clean[:start] + bytes(1024) + clean[start + 1024 :])
    assert [frame.index for frame in read(path)[0]] == list(range(8, 24))


def test_holes_in_an_avi_whose_order_of_showing_is_guessed(tmp_path):
    path = write_video(tmp_path / "a.avi", pictures(30), codec="mpeg4", options={"bf": "2", "g": "15", "qmax": "4"})
    (whole, _), clean = read(path), path.read_bytes()
    with av.open(path) as container:
        starts = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size]
    for start, end in zip(starts[4:7], starts[7:10], strict=True):
        path.write_bytes(clean[:start] + bytes(end - start) + clean[end:])
        for frame in read(path)[0]:
            np.testing.assert_array_equal(frame.bgr, whole[frame.index].bgr)


def test_a_hole_of_one_sector_in_vp9(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(12), **CODECS["vp9"])
    with av.open(path) as container:
        start = [packet.pos for packet in container.demux()][2] + 200
    clean = path.read_bytes()
    path.write_bytes(clean[:start] + bytes(512) + clean[start + 512 :])
    assert [frame.index for frame in read(path)[0]] == [0, 1, 8, 9, 10, 11]


def remuxed(source, path, numbers):
    with av.open(source) as whole, av.open(path, "w") as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for number, packet in enumerate(whole.demux()):
            if number in numbers:
                packet.stream = stream
                part.mux(packet)
    return path.read_bytes()


@pytest.mark.parametrize("missing", [False, True])
def test_segments_of_one_recording_join_without_a_hole_unless_one_is_missing(tmp_path, missing):
    whole = write_video(tmp_path / "a.ts", numbered(24), **CODECS["h264"]).read_bytes()
    with av.open(tmp_path / "a.ts") as container:
        _, second, third = (packet.pos for packet in container.demux() if packet.is_keyframe)
    (tmp_path / "a.ts").write_bytes(whole[:second] + whole[third if missing else second :])
    frames, partial = read(tmp_path / "a.ts")
    assert (partial, len(frames) < 24, frames[-1].index) == (missing, missing, 23)


@pytest.mark.parametrize("codec", ["h264", "h264 with B-frames"])
@pytest.mark.parametrize(
    ("first_s", "second_s", "pause_s"),
    [(1, 3, 0), (1, 3.3, 0.3), (1, 303, 300), (300, 1, 0), (95_443, 95_445, 0)],
    ids=["running on", "a moment later", "minutes later", "minutes earlier", "over the wrap"],
)
def test_whole_parts_from_separate_runs_join_whatever_their_clocks(tmp_path, codec, first_s, second_s, pause_s):
    def part(pictures, start_s):
        stamps = [round(1000 * start_s) + 100 * index for index in range(20)]
        return write_video(tmp_path / "part.ts", pictures, stamps_ms=stamps, **CODECS[codec]).read_bytes()

    (tmp_path / "a.ts").write_bytes(part(numbered(40)[:20], first_s) + part(numbered(40)[20:], second_s))
    frames, partial = read(tmp_path / "a.ts")
    assert ([(frame.index, number_of(frame.bgr)) for frame in frames], partial) == ([*enumerate(range(40))], False)
    assert frames[-1].elapsed_ns == pytest.approx((3.9 + pause_s) * 1e9, abs=9e7)
    assert len(read(tmp_path / "a.ts", end=2.91 + pause_s)[0]) == 30


def test_intra_refresh_is_joined_in_the_middle_and_after_a_hole(tmp_path):
    settings = "log-level=none:pools=none:keyint=10:intra-refresh=1:constrained-intra=1:temporal-mvp=0"
    options = {"preset": "ultrafast", "tune": "zerolatency", "x265-params": settings}
    source = write_video(tmp_path / "a.mkv", pictures(100), codec="libx265", options=options)
    truth = {frame.stamp_ns: frame.bgr for frame in read(source)[0]}
    clean = remuxed(source, tmp_path / "b.mkv", range(5, 100))
    joined, partial = read(tmp_path / "b.mkv")
    assert len(joined) > 60 and not partial
    with av.open(tmp_path / "b.mkv") as container:
        start = [packet.pos for packet in container.demux()][50] + 20
    (tmp_path / "b.mkv").write_bytes(clean[:start] + bytes(300) + clean[start + 300 :])
    mended, partial = read(tmp_path / "b.mkv")
    assert (partial, mended[-1].index) == (True, joined[-1].index) and len(mended) < len(joined)
    assert max(np.abs(frame.bgr.astype(int) - truth[frame.stamp_ns]).max() for frame in joined + mended) <= 32
