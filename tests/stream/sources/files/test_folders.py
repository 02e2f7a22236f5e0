import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support.media import assert_is_card, card, cut, number_of, numbered, read

from skyground.errors import InputError
from skyground.models import picture_files
from skyground.models.labelsets.folders import labelled_pictures
from skyground.stream.sources.files.timestamps import read_timestamps
from skyground.stream.transport import wire


def fill(folder, names):
    folder.mkdir(exist_ok=True, parents=True)
    for name, picture in zip(names, numbered(len(names)), strict=True):
        (folder / name).write_bytes(cv2.imencode(name[name.rindex(".") :], picture)[1])
    return folder


def test_natural_order_and_stray_files(tmp_path):
    stems = ["1", "2", "10", "rue été 9", "Rue été 11"]
    fill(tmp_path, ["1.png", "2.JPG", "10.png", "rue été 9.jpeg", "Rue été 11.PNG"])
    for stray in ("._1.png", "Thumbs.db", "notes.txt", "labels.mcap"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "more.png").mkdir()
    frames, partial = read(tmp_path, fps=4)
    assert [(frame.name, number_of(frame.bgr), frame.stamp_ns) for frame in frames] == [
        (stem, index, index * 250_000_000) for index, stem in enumerate(stems)
    ]
    assert (frames[0].clock, partial) == ("nominal", False)


@pytest.mark.parametrize(
    "pixels",
    [card().astype(np.uint16) * 257, card().astype(np.uint16) << 4, cv2.cvtColor(card(), cv2.COLOR_BGR2BGRA)],
    ids=["16 bit", "12 bits in 16", "alpha"],
)
def test_deep_and_alpha_pngs_equal_the_plain_one(tmp_path, pixels):
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    np.testing.assert_array_equal(read(tmp_path)[0][0].bgr, card())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_agrees_with_pillow(tmp_path, orientation, suffix):
    picture = Image.fromarray(card()[..., ::-1])
    picture.getexif()[0x0112] = orientation
    faithful = {".jpg": {"quality": 100, "subsampling": 0}, ".webp": {"lossless": True}}.get(suffix, {})
    picture.save(tmp_path / f"a{suffix}", exif=picture.getexif(), **faithful)
    (frame,), _ = read(tmp_path)
    np.testing.assert_allclose(frame.bgr[..., ::-1], np.asarray(ImageOps.exif_transpose(picture)), atol=4)
    a, b, c, d, e, f = map(int, frame.transform)
    y, x = np.mgrid[: frame.bgr.shape[0], : frame.bgr.shape[1]]
    np.testing.assert_allclose(card()[d * x + e * y + f, a * x + b * y + c], frame.bgr, atol=4)


@pytest.mark.parametrize(
    "stems",
    [
        "7.0 7.05 7.1 7.15 10.0",
        "1.2.9 1.2.10",
        "cam0.8 cam0.9 cam0.10 cam0.11",
        "drive1.5 drive1.10 drive1.15",
        "1700000000.50000000 1700000000.150000000",
        "a0.05 a0.1 b0.9 b0.10",
    ],
)
def test_a_dot_in_a_name_is_a_decimal_point_only_where_no_count_can_follow(tmp_path, caplog, stems):
    frames, _ = read(fill(tmp_path, [f"{stem}.png" for stem in stems.split()]))
    assert ([frame.name for frame in frames], caplog.text) == (stems.split(), "")


def test_names_that_may_be_decimals_or_counts_keep_natural_order_and_say_so(tmp_path, caplog):
    assert [frame.name for frame in read(fill(tmp_path, ["0.5.png", "0.25.png"]))[0]] == ["0.5", "0.25"]
    assert "taking 0.5 before 0.25" in caplog.text


def test_depth_comes_from_a_sample_and_not_from_hot_or_invalid_pixels(tmp_path, caplog, monkeypatch):
    for number in range(60):
        values = np.full((48, 64), 900 if number < 50 else 2048, np.uint16)
        values[:4], values[9, 9] = 65535, 30_000
        cv2.imwrite(str(tmp_path / f"{number}.png"), values)
    decoded, decode = [], picture_files.decode_picture
    monkeypatch.setattr(picture_files, "decode_picture", lambda data: decoded.append(1) or decode(data))
    (frame,), _ = read(tmp_path, end=0.01)
    assert frame.bgr[[0, 9, 20], 9, 0].tolist() == [255, 255, 56]
    assert len(decoded) < 20 and "as 12 bits" in caplog.text


@pytest.mark.parametrize(("brightest", "level"), [(1000, 225), (4000, 56), (60_000, 3)])
def test_a_folder_has_one_depth_and_one_order_as_a_source_and_with_labels(tmp_path, brightest, level):
    labels = Image.fromarray(np.full((4, 6), 2, np.uint8))
    labels.putpalette([0, 0, 0, 9, 99, 9, 200, 10, 30])
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for stem, value in {"a1.05": 900, "a1.1": brightest, "B0": 900}.items():
        cv2.imwrite(str(tmp_path / "images" / f"{stem}.png"), np.full((4, 6), value, np.uint16))
        labels.save(tmp_path / "labels" / f"{stem}.png")
    frames, _ = read(tmp_path / "images")
    assert frames[0].bgr.max() == frames[2].bgr.max() == read(tmp_path / "images", end=0.01)[0][0].bgr.max() == level
    for frame, picture in zip(frames, labelled_pictures(tmp_path), strict=True):
        bgr, ids = picture.read()
        np.testing.assert_array_equal(bgr, frame.bgr, strict=True)
        assert (picture.image_path.stem, np.unique(ids).tolist()) == (frame.name, [2])


def test_every_frame_that_is_read_fits_a_result():
    assert (picture_files.MAX_PIXELS, picture_files.MAX_SIDE) == (wire.MAX_FRAME_PIXELS, wire.MAX_FRAME_SIDE)


def test_one_picture_is_a_source(tmp_path):
    cv2.imwrite(str(tmp_path / "street.jpg"), card())
    (frame,), _ = read(tmp_path / "street.jpg")
    assert frame.name == "street"
    assert_is_card(frame.bgr)


@pytest.mark.parametrize(("name", "share"), [("2.jpg", 0.7), ("2.png", 0.7), ("2.png", 0)])
def test_a_cut_picture_is_left_out_and_named(tmp_path, caplog, name, share):
    cut(fill(tmp_path, ["1.png", name, "3.png"]) / name, share)
    frames, partial = read(tmp_path)
    assert ([(frame.index, frame.drops) for frame in frames], partial) == ([(0, 0), (2, 1)], True)
    assert name in caplog.text


def test_pictures_that_would_share_a_mask_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg and a\.png"):
        read(fill(tmp_path, ["a.jpg", "a.png"]))


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", card())[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(InputError, match=r"huge\.png: .*over the limit"):
        read(tmp_path)


def test_kittis_layout_is_timed_to_the_nanosecond(tmp_path):
    folder = fill(tmp_path / "image_02" / "data", ["0000000000.png", "0000000001.png"])
    (folder.parent / "timestamps.txt").write_text("2011-09-26 13:02:25.964389445\n2011-09-26 13:02:26.067553792\n")
    frames, _ = read(folder)
    assert [frame.stamp_ns for frame in frames] == [1317042145_964389445, 1317042146_067553792]
    assert frames[0].clock == "unix"
    assert read(folder, fps=10)[0][1].stamp_ns == 100_000_000


@pytest.mark.parametrize(
    ("text", "stamps"),
    [
        ('"0.5",\n0.75;;\n', [500_000_000, 750_000_000]),
        ("# us\n1700000000\n1700033333\n", [1700000000_000, 1700033333_000]),
        ("# exposure of 5 (ms)\n0\n1\n", [0, 10**9]),
        ("1317042145964\n1317042145969\n", [1317042145_964000000, 1317042145_969000000]),
        ("1317042145964389\n", [1317042145_964389000]),
        ("1317042145964389445\n", [1317042145_964389445]),
        ("# seconds\n0\n33\n", [0, 33 * 10**9]),
        ("#timestamp [ms]\n0\n1\n", [0, 10**6]),
        ("0.000000e+00\n1.037359e-01\n", [0, 103_735_900]),
        ("\ufeff# seconds\r\n1317042145.964389445 \r\n\r\n1317042146\r\n", [1317042145_964389445, 1317042146 * 10**9]),
        ("2011-09-26T15:02:25.5+02:00\n2011-09-26T13:02:26Z", [1317042145_500000000, 1317042146 * 10**9]),
    ],
)
def test_ways_to_write_times(tmp_path, text, stamps):
    (tmp_path / "times.txt").write_bytes(text.encode())
    assert read_timestamps(tmp_path / "times.txt")[0] == stamps


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1\n", "for each picture: 2, not 1"),
        ("0.1\n01/02/2024 10:00:00\n", "line 2: '01/02/2024 10:00:00'"),
        ("0.1\n1317042145964389445\n", "unit that is not clear"),
        ("0\n10\n", "'# seconds', '# ms'"),
        ("0\n45\n", "unit that is not clear"),
        ("0.0\n20.013\n", "unit that is not clear"),
        ("1234567890\n1234567923\n", "unit that is not clear"),
        ("0\n60\n", "unit that is not clear"),
        ("# s\n0\n1317042145964389445\n", "read as seconds"),
        ("1.31704E+09\n1.31704E+09\n", "rounded"),
    ],
)
def test_unusable_times_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "times.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(fill(tmp_path, ["1.png", "2.png"]), timestamps=tmp_path / "times.txt")
