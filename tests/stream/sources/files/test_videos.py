import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from support.media import QUADRANTS, assert_is_card, card, cut, number_of, numbered, quadrants, read, write_video

from skyground.errors import InputError, SettingsError
from skyground.stream.sources.recorded import open_recorded

MS = 1_000_000


def assert_transform_leads_back(frame, stored):
    a, b, c, d, e, f = map(int, frame.transform)
    y, x = np.mgrid[: frame.bgr.shape[0], : frame.bgr.shape[1]]
    np.testing.assert_allclose(stored[d * x + e * y + f, a * x + b * y + c], frame.bgr, atol=6)


def tag_turns(path, turns, mirrored=False):
    """Writes an MP4 track's display matrix: quarter turns to the left, and then perhaps a mirror."""
    matrix = np.diag([1 << 16, 1 << 16, 1 << 30])
    matrix[:2, :2] = np.linalg.matrix_power([[0, -1], [1, 0]], turns) * (-1 if mirrored else 1, 1) << 16
    data = path.read_bytes()
    start = data.rindex(b"tkhd") + 44
    path.write_bytes(data[:start] + matrix.astype(">i4").tobytes() + data[start + 36 :])
    return path


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_and_mirror_tags_give_an_upright_frame(tmp_path, turns, mirrored):
    stored = np.rot90(card()[:, ::-1] if mirrored else card(), -turns).copy()
    (frame,), _ = read(tag_turns(write_video(tmp_path / "a.mp4", [stored], pix_fmt="yuv444p"), turns, mirrored))
    assert frame.bgr.shape == (48, 64, 3)
    assert_is_card(frame.bgr)
    assert_transform_leads_back(frame, stored)


def test_rotate_adds_to_the_tag(tmp_path):
    stored = np.rot90(card(), 1).copy()
    path = tag_turns(write_video(tmp_path / "a.mp4", [stored], pix_fmt="yuv444p"), 1)
    (frame,), _ = read(path, rotate=180)
    assert_is_card(frame.bgr)
    assert_transform_leads_back(frame, stored)


def test_variable_rate_with_b_frames_and_a_late_start_keeps_its_stamps(tmp_path):
    stamps = [5000, 5033, 5100, 5110, 5400, 5433, 5466, 7000, 7001, 7050]
    options = {"crf": "10", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
    frames, partial = read(write_video(tmp_path / "a.mkv", numbered(10), stamps_ms=stamps, options=options))
    assert [frame.stamp_ns for frame in frames] == [stamp * MS for stamp in stamps]
    assert [number_of(frame.bgr) for frame in frames] == [frame.index for frame in frames] == list(range(10))
    assert not partial


@pytest.mark.parametrize(
    ("name", "fps", "rate"), [("a.h264", 20, 20), ("a.h264", None, 10), ("a.mjpeg", 20, 20), ("a.mjpeg", None, 30)]
)
def test_a_stream_without_stamps_is_timed_by_its_rate(tmp_path, name, fps, rate):
    codec = {"codec": "mjpeg", "pix_fmt": "yuvj420p", "options": {"qmax": "4"}} if name == "a.mjpeg" else {}
    frames, partial = read(write_video(tmp_path / name, numbered(4), **codec), fps=fps)
    assert [frame.stamp_ns for frame in frames] == pytest.approx([index * 1e9 / rate for index in range(4)], abs=3)
    assert not partial


def test_an_equal_stamp_goes_between_its_neighbours(tmp_path):
    source = write_video(tmp_path / "clean.mkv", numbered(5), codec="ffv1", options={"g": "1"})
    with av.open(source) as clean, av.open(tmp_path / "a.mkv", "w") as odd:
        stream = odd.add_stream_from_template(clean.streams.video[0])
        for packet, stamp in zip(clean.demux(), [0, 100, 100, 200, 300], strict=False):
            packet.stream, packet.pts, packet.dts = stream, stamp, stamp
            odd.mux(packet)
    frames, _ = read(tmp_path / "a.mkv")
    assert [frame.stamp_ns // MS for frame in frames] == [0, 100, 150, 200, 300]


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, name, value) for name, value in tags.items()]


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((64, 48), {"pix_fmt": "yuv420p10le"}),
        ((64, 48), {"pix_fmt": "yuv444p12le", "codec": "ffv1", "options": {"g": "1"}}),
        ((64, 48), {"prepare": tagged(color_range=2)}),
        ((64, 48), {"prepare": tagged(colorspace=1)}),
        ((64, 48), {"options": {"crf": "10", "flags": "+ildct+ilme"}}),
        ((65, 49), {"pix_fmt": "yuv444p"}),
        ((48, 96), {}),
        ((3840, 2160), {"options": {"crf": "10", "preset": "ultrafast"}, "prepare": tagged(colorspace=1)}),
    ],
    ids=["10 bit", "12 bit", "full range", "BT.709", "interlaced", "odd", "portrait", "4K"],
)
def test_odd_formats_read_like_the_clean_file(tmp_path, size, options):
    (frame,), partial = read(write_video(tmp_path / "a.mkv", [card(*size)], **options))
    assert frame.bgr.shape == (*size[::-1], 3)
    assert frame.bgr.flags.c_contiguous
    assert_is_card(frame.bgr)
    assert not partial


@pytest.mark.parametrize(("size", "matrix"), [((1280, 720), "ITU709"), ((720, 576), "ITU601"), ((480, 640), "ITU601")])
def test_an_untagged_video_has_the_usual_matrix_for_its_size(tmp_path, size, matrix):
    frame = av.VideoFrame.from_ndarray(card(*size), "bgr24").reformat(format="yuv420p", dst_colorspace=matrix)
    header = f"YUV4MPEG2 W{size[0]} H{size[1]} F10:1 C420\nFRAME\n"
    (tmp_path / "a.y4m").write_bytes(header.encode() + frame.to_ndarray().tobytes())
    assert_is_card(read(tmp_path / "a.y4m")[0][0].bgr)


def test_a_colour_matrix_that_cannot_be_converted_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.mp4: its colour matrix"):
        read(write_video(tmp_path / "a.mp4", [card()], options={"x264-params": "colormatrix=YCgCo"}))


def test_a_title_that_is_not_utf8(tmp_path):
    path = write_video(tmp_path / "a.mp4", [card()], prepare=lambda s: s.container.metadata.update(title="route"))
    path.write_bytes(path.read_bytes().replace(b"route", b"r\xe9\xe9te"))
    assert_is_card(read(path)[0][0].bgr)


@pytest.mark.parametrize(("rotate", "aspect"), [(0, Fraction(4, 3)), (90, Fraction(3, 4)), (180, Fraction(4, 3))])
def test_the_pixel_aspect_is_the_upright_one(tmp_path, rotate, aspect):
    path = write_video(tmp_path / "a.mp4", [card()], prepare=tagged(sample_aspect_ratio=Fraction(4, 3)))
    assert read(path, rotate=rotate)[0][0].pixel_aspect == aspect


def test_the_default_track_is_read_unless_another_is_chosen(tmp_path, caplog):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("ffv1", 10, width=width, height=48) for width in (32, 64)]
        streams[1].disposition = av.stream.Disposition.default.value
        for stream in streams:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(card(stream.codec_context.width), "bgr24"))
                + stream.encode(None)
            )
    assert read(tmp_path / "a.mkv", track=0)[0][0].bgr.shape[1] == 32
    assert not caplog.text
    assert read(tmp_path / "a.mkv")[0][0].bgr.shape[1] == 64
    assert "`track`: 0 (32x48), 1 (64x48)" in caplog.text
    with pytest.raises(InputError, match="no video track 2"):
        read(tmp_path / "a.mkv", track=2)


def test_start_and_end_run_on_where_the_clock_starts_again(tmp_path):
    part = write_video(tmp_path / "part.ts", numbered(20)).read_bytes()
    (tmp_path / "a.ts").write_bytes(part * 2)
    assert [frame.index for frame in read(tmp_path / "a.ts", start=2.5, end=3)[0]] == [25, 26, 27, 28, 29]
    frames, partial = read(tmp_path / "a.ts")
    assert ([number_of(frame.bgr) for frame in frames], partial) == ([*range(20)] * 2, False)


def test_grey_video(tmp_path):
    (frame,), _ = read(write_video(tmp_path / "a.mkv", [card()], pix_fmt="gray", prepare=tagged(color_range=2)))
    luma = QUADRANTS @ (0.114, 0.587, 0.299)
    np.testing.assert_allclose(quadrants(frame.bgr), np.dstack([luma] * 3), atol=3)


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mkv", None), ("a.avi", None), ("a.mp4", {"movflags": "faststart"}), ("a.ts", None)]
)
def test_a_cut_file_gives_its_whole_frames_and_is_partial(tmp_path, name, muxing):
    path = write_video(tmp_path / name, numbered(40), options={"crf": "10", "bf": "0"}, muxing=muxing)
    whole, partial = read(path)
    assert (len(whole), partial) == (40, False)
    cut(path, 0.61)
    frames, partial = read(path)
    assert partial
    assert 20 <= len(frames) <= 26
    for frame, expected in zip(frames, whole, strict=False):
        np.testing.assert_array_equal(frame.bgr, expected.bgr)


def test_start_end_and_stride_keep_each_frames_place(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(20), stamps_ms=range(3000, 5000, 100))
    frames, partial = read(path, start=0.3, end=1.2, stride=3)
    assert [(frame.index, frame.name, number_of(frame.bgr)) for frame in frames] == [
        (index, f"00000{index}", index) for index in (3, 6, 9)
    ]
    assert not partial
    with pytest.raises(InputError, match=r"no frames between `start` and `end`.* 1\.9 s"):
        read(path, start=2)


@pytest.mark.parametrize(
    "options",
    [{"start": -1}, {"start": float("nan")}, {"start": 2, "end": 1}, {"stride": 0}, {"fps": 0}, {"rotate": 45}],
)
def test_bad_options_are_refused_by_name(tmp_path, options):
    with pytest.raises(SettingsError, match=f"`{list(options)[-1]}`"):
        read(tmp_path, **options)


def write_sound(path):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("missing.mp4", lambda path: None, "no such file"),
        ("empty.mp4", lambda path: path.touch(), "empty"),
        ("text.mp4", lambda path: path.write_text("notes\n" * 500), "not a video"),
        ("notes.txt", lambda path: path.write_text("notes\n" * 500), "not a video"),
        ("sound.wav", write_sound, "no picture track"),
        ("unfinished.mp4", lambda path: cut(write_video(path, numbered(9)), 0.5), "cut short"),
        ("header.y4m", lambda path: path.write_text("YUV4MPEG2 W64 H48 F10:1 C420\n"), "no frames"),
        ("folder", lambda path: path.mkdir(), "no pictures"),
        ("huge.y4m", lambda path: path.write_text("YUV4MPEG2 W15000 H15000 F10:1 C420\nFRAME\n123"), "over the limit"),
    ],
)
def test_unusable_sources_fail_on_opening_with_their_name_and_cause(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(InputError, match=f"^[^\n]*{name}: .*{cause}[^\n]*$"), open_recorded(tmp_path / name):
        pass


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ffconcat", "ffconcat version 1.0\nfile a.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_refused_since_an_output_could_replace_what_it_names(tmp_path, name, text):
    write_video(tmp_path / "a.ts", numbered(3))
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="it is a playlist"):
        read(tmp_path / name)


def test_a_name_with_a_colon_is_a_file_and_not_a_protocol(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", [card()]).rename(tmp_path / "drive:12 %d é.mp4")
    monkeypatch.chdir(tmp_path)
    assert_is_card(read("drive:12 %d é.mp4")[0][0].bgr)


@pytest.mark.parametrize(
    ("name", "count", "shape"),
    [
        ("av1_video.mkv", 125, (360, 640)),
        ("bt601_full_range.mp4", 60, (240, 320)),
        ("demo.avi", 51, (48, 48)),
        ("h265_10bits.mp4", 30, (200, 200)),
        ("irregular-stamps.m4v", 447, (360, 640)),
        ("resolution_change_500frames-vp9.ivf", 500, (360, 640)),
        ("test-25fps-interlaced.h264", 250, (240, 320)),
        ("test_non_zero_start.mp4", 12, (112, 200)),
        ("testsrc2_odd_height_and_width_444.mp4", 25, (241, 321)),
        ("unordered.mov", 4, (50, 50)),
        ("video_0.mov", 3, (320, 568)),
        ("video_90.mov", 3, (568, 320)),
        ("video_180.mov", 3, (320, 568)),
    ],
)
def test_real_awkward_files_are_read_whole(shared_data, name, count, shape):
    with open_recorded(shared_data / "formats" / name) as source:
        stamps, shapes = zip(*((frame.stamp_ns, frame.bgr.shape[:2]) for frame in source), strict=True)
    assert (len(stamps), shapes[0], source.partial) == (count, shape, False)
    assert (np.diff(stamps) > 0).all()
