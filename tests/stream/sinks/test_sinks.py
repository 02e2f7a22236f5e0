import resource
import struct
import zlib
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from support.media import card, made_up_result, read

from skyground.errors import OutputError
from skyground.stream.frame import Frame
from skyground.stream.sinks.drawing import draw_result
from skyground.stream.sinks.masks import MaskWriter
from skyground.stream.sinks.overlay import OverlayWriter
from skyground.stream.sinks.recorder import Recorder

SINKS = {
    "masks": MaskWriter,
    "a.mp4": lambda path, overwrite: OverlayWriter(path, 10, overwrite),
    "a.mkv": lambda path, overwrite: OverlayWriter(path, 10, overwrite),
    "a.mcap": lambda path, overwrite: Recorder(path, settings={}, model="", overwrite=overwrite),
}


def frame_for(result, name="street"):
    bgr = card(result.width, result.height)
    return Frame(bgr=bgr, index=result.index, stamp_ns=result.stamp_ns, clock="media", name=name)


def test_masks_are_grey_class_ids_named_by_frame_or_index(tmp_path):
    result = made_up_result(7, width=65, height=49)
    with MaskWriter(tmp_path / "new" / "masks") as masks:
        masks.write(result, frame_for(result, "rue.1"))
        masks.write(result, None)
    paths = sorted((tmp_path / "new" / "masks").iterdir())
    assert [path.name for path in paths] == ["000007.png", "rue.1.png"]
    for path in paths:
        np.testing.assert_array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), result.labels, strict=True)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_an_overlay_holds_every_frame_at_its_time_through_size_changes(tmp_path, suffix):
    plan = [(0, 321, 241), (100, 321, 241), (400, 100, 300), (400, 640, 360), (0, 321, 241)]
    results = [made_up_result(0, stamp_ns=ms * 10**6, width=width, height=height) for ms, width, height in plan]
    with OverlayWriter(path := tmp_path / f"a{suffix}", 10) as overlay:
        for result in results:
            overlay.write(result, frame_for(result))
    frames, partial = read(path)
    assert ([frame.stamp_ns // 10**6 for frame in frames], partial) == ([0, 100, 400, 500, 600], False)
    expected = draw_result(card(321, 241), results[0])
    assert np.abs(frames[0].bgr[:241, :321].astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_an_overlay_that_was_never_closed_lacks_at_most_a_second(tmp_path, suffix):
    with OverlayWriter(path := tmp_path / f"a{suffix}", 10) as overlay:
        for index in range(48):
            overlay.write(made_up_result(index), None)
        (killed := path.with_stem("killed")).write_bytes(path.read_bytes())
    assert len(read(killed)[0]) >= 38
    assert len(read(path)[0]) == 48


def test_an_overlay_of_pixels_that_are_not_square_keeps_its_shape(tmp_path):
    result = made_up_result(0, width=240, height=180)
    frame = replace(frame_for(result), pixel_aspect=Fraction(4, 3))
    with OverlayWriter(tmp_path / "a.mp4", 10) as overlay:
        overlay.write(result, frame)
    with av.open(tmp_path / "a.mp4") as container:
        assert (container.streams.video[0].sample_aspect_ratio or 1) == 1
        shown = next(container.decode(video=0)).to_ndarray(format="bgr24")
    assert np.abs(shown.astype(int) - draw_result(cv2.resize(frame.bgr, (320, 180)), result)).mean() < 4


def test_masks_of_a_recording_take_its_pictures_names_but_stay_in_their_folder(tmp_path):
    with MaskWriter(tmp_path / "masks") as masks:
        masks.write(made_up_result(0, name="000007"), None)
        with pytest.raises(OutputError, match="not a file's name"):
            masks.write(made_up_result(1, name="../a"), None)
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.png")] == ["masks/000007.png"]


def test_cut_outs_keep_their_colours_and_alpha(tmp_path):
    bgra = np.random.default_rng(0).integers(0, 256, (70, 90, 4), np.uint8)
    for _ in range(2):
        with MaskWriter(tmp_path, overwrite=True) as cut_outs:
            cut_outs.write_labels("a", bgra[..., [2, 1, 0, 3]])
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED), bgra, strict=True)


def released_png(ids, *texts):
    """As 0.1 and 0.2 wrote them: each row is its difference from the one above."""
    rows = np.column_stack([np.full(len(ids), 2, np.uint8), np.diff(ids, axis=0, prepend=np.uint8(0))])
    chunks = [b"IHDR" + struct.pack(">IIB4x", *ids.shape[::-1], 8), *(b"tEXt" + text for text in texts)]
    chunks += [b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_overwriting_masks_removes_the_earlier_runs_and_nobody_elses(tmp_path):
    labels = made_up_result(0).labels
    with MaskWriter(tmp_path) as masks:
        for name in ("000000", "000001", "edited", "retouched"):
            masks.write_labels(name, labels)
    (tmp_path / "release-1.png").write_bytes(released_png(labels))
    (tmp_path / "release-2.png").write_bytes(released_png(labels, b"Software\0Skyground"))
    notes = PngInfo()  # some editors keep a file's text
    for key, text in (Image.open(tmp_path / "retouched.png").info | {"Software": "Skyground"}).items():
        notes.add_text(key, text)
    Image.fromarray(labels[::-1]).save(tmp_path / "retouched.png", pnginfo=notes)
    Image.fromarray(labels).save(tmp_path / "edited.png")
    cv2.imwrite(str(tmp_path / "2.png"), labels)
    cv2.imwrite(str(tmp_path / "photo.PNG"), card())
    (tmp_path / "empty.png").touch()
    theirs = {
        name: (tmp_path / name).read_bytes()
        for name in ("edited.png", "retouched.png", "2.png", "photo.PNG", "empty.png")
    }

    with MaskWriter(tmp_path, overwrite=True) as masks:
        masks.write_labels("000000", labels)
        with pytest.raises(OutputError, match="another program"):
            masks.write_labels("2", labels)
    assert {path.name for path in tmp_path.iterdir()} == {"000000.png", *theirs}
    assert {name: (tmp_path / name).read_bytes() for name in theirs} == theirs


@pytest.mark.parametrize("name", SINKS)
def test_output_is_replaced_only_when_asked_and_only_by_a_result(tmp_path, name):
    def contents():
        return [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]

    def write(index, overwrite):
        with SINKS[name](tmp_path / name, overwrite) as sink:
            sink.write(made_up_result(index), frame_for(made_up_result(index)))

    write(0, False)
    first = contents()
    with pytest.raises(OutputError, match="overwrite"):
        write(1, False)
    SINKS[name](tmp_path / name, True).close()
    assert contents() == first
    write(1, True)
    assert len(contents()) == 1
    assert contents() != first


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mcap"])
def test_a_full_disk_is_one_error_that_names_the_output(tmp_path, name, capfd):
    (tmp_path / name).symlink_to("/dev/full")
    if not (tmp_path / name).exists():
        pytest.skip("there is no /dev/full")
    with pytest.raises(OutputError, match=f"{name}: No space left"), SINKS[name](tmp_path / name, True) as sink:
        sink.write(made_up_result(0), None)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_an_overlay_that_fills_the_disk_midway_keeps_its_start(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (100, 120, 160, 3), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(OutputError, match=f"{name}: File too large"), OverlayWriter(tmp_path / name, 10) as overlay:
            for bgr in noise:
                overlay.write_picture(bgr, 0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(read(tmp_path / name)[0]) >= 10


@pytest.mark.parametrize("name", SINKS)
def test_an_output_has_one_writer_at_a_time_under_any_spelling(tmp_path, name):
    (tmp_path / "link").symlink_to(tmp_path)
    with SINKS[name](tmp_path / name, False) as first:
        for spelling in ("", "new/..", "link"):  # before and after its first result
            with pytest.raises(OutputError, match="in use by another run"):
                SINKS[name](tmp_path / spelling / name, True)
            first.write(made_up_result(0), None)
    with pytest.raises(OutputError, match="overwrite"):
        SINKS[name](tmp_path / "new/.." / name, False)
    assert {path.name for path in tmp_path.iterdir()} == {"link", name}


@pytest.mark.parametrize("name", SINKS)
def test_an_output_that_gets_no_result_leaves_nothing(tmp_path, name):
    SINKS[name](tmp_path / "new" / "newer" / name, False).close()
    assert not list(tmp_path.iterdir())
