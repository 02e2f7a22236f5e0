"""Replay with stages overlapped across threads."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from skyground import Labeler, SkygroundError
from skyground.stream.pipeline.observe.look_ahead import run_ahead


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_overlapped_results_equal_those_of_update(preset, frames):
    with_a_cut = [*frames[:20], *(replace(frame, bgr=frame.bgr[::-1]) for frame in frames[20:26])]
    plain = Labeler(preset)
    overlapped = list(Labeler(preset, threads=2).update_all(with_a_cut))
    assert [frame for frame, _ in overlapped] == with_a_cut
    for frame, result in overlapped:
        expected = plain.update(frame.bgr, frame.stamp_ns)
        for name in ("index", "stamp_ns", "segment_map", "segment_ids", "segment_weights", "instances"):
            assert np.array_equal(getattr(result, name), getattr(expected, name))


@pytest.mark.parametrize("fault", ["source", "frame"])
def test_frames_before_a_fault_are_all_delivered(frames, fault):
    def faulty():
        yield from frames[:5]
        if fault == "source":
            raise SkygroundError("unreadable")
        yield replace(frames[5], bgr=frames[5].bgr[..., 0])

    delivered = []
    with pytest.raises(SkygroundError):
        delivered.extend(frame.index for frame, _ in Labeler("fast", threads=2).update_all(faulty()))
    assert delivered == [0, 1, 2, 3, 4]


def test_the_caller_takes_over_the_shared_stage_while_the_encoder_is_busy(frames):
    followed, all_ahead = [], threading.Event()

    def follow(index):
        followed.append((index, threading.current_thread()))
        if index == 16:
            all_ahead.set()
        return index

    def encode(index):
        assert all_ahead.wait(60)
        return index

    assert [done for _, done in run_ahead(frames, lambda frame: frame.index, follow, encode)] == list(range(40))
    assert [index for index, _ in followed] == list(range(40))
    assert followed[16][1] is threading.current_thread()


@pytest.mark.parametrize(("shape", "ahead"), [((240, 320, 3), 17), ((4320, 7680, 3), 2)])
def test_reading_ahead_is_bounded_and_leaving_ends_the_thread(frames, shape, ahead):
    source = (replace(frame, bgr=np.broadcast_to(np.uint8(0), shape)) for frame in frames)
    running = run_ahead(source, lambda frame: frame.index, int, str)
    assert next(running)[1] == "0"
    running.close()
    assert next(source).index == ahead
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ahead")]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_calibration_travels_with_its_frame(drive, frames, threads):
    calibrated = [replace(frame, calibration=drive.calibration if frame.index >= 20 else None) for frame in frames[:24]]
    results = Labeler("fast", threads=threads).update_all(calibrated)
    assert [frame.index for frame, result in results if result.scan] == [20, 21, 22, 23]
