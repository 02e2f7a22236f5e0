import av
import cv2
import numpy as np
import pytest
from replay.media import card, made_up_result, read

from skyground.errors import OutputError
from skyground.models.classes import PALETTE
from skyground.stream.frame import Frame
from skyground.stream.sinks.masks import MaskWriter
from skyground.stream.sinks.overlay import OverlayWriter, blend
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sinks.sink import protect_source

SINKS = {
    "masks": MaskWriter,
    "a.mp4": lambda path, overwrite: OverlayWriter(path, 10, overwrite),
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


def test_blend_tints_each_pixel_with_its_class():
    labels = made_up_result(0).labels
    np.testing.assert_allclose(blend(card(), labels), 0.55 * card() + 0.45 * PALETTE[labels][..., ::-1], atol=1)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_an_overlay_holds_every_frame_at_its_time_through_size_changes(tmp_path, suffix):
    plan = [(0, 321, 241), (100, 321, 241), (400, 100, 300), (400, 640, 360), (0, 321, 241)]
    results = [made_up_result(0, stamp_ns=ms * 10**6, width=width, height=height) for ms, width, height in plan]
    with OverlayWriter(path := tmp_path / f"a{suffix}", 10) as overlay:
        for result in results:
            overlay.write(result, frame_for(result))
    frames, partial = read(path)
    assert ([frame.stamp_ns // 10**6 for frame in frames], partial) == ([0, 100, 400, 500, 600], False)
    expected = blend(card(321, 241), results[0].labels)
    assert np.abs(frames[0].bgr[:241, :321].astype(int) - expected).mean() < 4


def test_an_overlay_that_was_never_closed_still_plays(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 240, 320, 3), np.uint8)
    with OverlayWriter(tmp_path / "a.mp4", 10) as overlay:
        for index, bgr in enumerate(noise):
            result = made_up_result(index, width=320, height=240)
            overlay.write(result, Frame(bgr=bgr, index=index, stamp_ns=0, clock="media", name=""))
        (tmp_path / "killed.mp4").write_bytes((tmp_path / "a.mp4").read_bytes())
    assert len(read(tmp_path / "killed.mp4")[0]) >= 20
    with av.open(tmp_path / "a.mp4") as container:
        assert container.streams.video[0].frames == 40


@pytest.mark.parametrize("name", SINKS)
def test_output_is_replaced_only_when_asked_and_only_by_a_result(tmp_path, name):
    def contents():
        return [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]

    def write(index, overwrite):
        with SINKS[name](tmp_path / name, overwrite) as sink:
            sink.write(made_up_result(index), frame_for(made_up_result(index)))

    write(0, False)
    first = contents()
    with pytest.raises(OutputError, match="--overwrite"):
        write(1, False)
    SINKS[name](tmp_path / name, True).close()
    assert contents() == first
    write(1, True)
    assert len(contents()) == 1
    assert contents() != first


@pytest.mark.parametrize("name", ["a.mp4", "a.mcap"])
def test_a_full_disk_is_one_error_that_names_the_output(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    if not (tmp_path / name).exists():
        pytest.skip("there is no /dev/full")
    with pytest.raises(OutputError, match=f"{name}: No space left"), SINKS[name](tmp_path / name, True) as sink:
        sink.write(made_up_result(0), None)


def test_no_output_may_replace_the_source(tmp_path):
    for name in ("a.mp4", "a.png", "b.mp4"):
        (tmp_path / name).touch()
    protect_source(tmp_path / "a.mp4", None, tmp_path, tmp_path / "b.mp4")
    for source, output in [(tmp_path, tmp_path), (tmp_path / "a.png", tmp_path), (tmp_path / "a.mp4",) * 2]:
        with pytest.raises(OutputError, match="replace the source"):
            protect_source(source, output)
