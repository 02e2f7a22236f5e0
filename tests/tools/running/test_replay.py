"""The options of `run` that concern recorded drives, from the command line."""

import cv2
import numpy as np
import pytest
from support.media import assert_same_results, read
from support.scenes import record, street

from skyground import Labeler, Subscriber
from skyground.stream.recording import Recording
from skyground.stream.sources.rendered import RenderedDrive


def test_a_bag_is_recorded_and_then_republished_unchanged(tmp_path, cli, start_cli, free_port):
    pytest.importorskip("rosbags")
    from support.bags import raw, stamp, write_bag

    pictures = [frame.bgr for frame in RenderedDrive(161, 121, count=10)]
    topics = {"/front": [raw(picture[::-1, ::-1]) for picture in pictures], "/rear": [raw(pictures[0])]}
    bag, recording, masks = write_bag(tmp_path / "a.bag", topics), tmp_path / "a.mcap", tmp_path / "masks"
    choice = ["--topic", "/front", "--start", 0.15, "--end", 0.85, "--stride", 2, "--rotate", 180]
    outputs = ["--record", recording, "--record-ros", "--masks", masks, "--overlay", tmp_path / "a.mp4"]
    process = cli("run", bag, *choice, *outputs)
    assert process.returncode == 0, process.stderr

    with Recording(recording) as stored:
        results = list(stored)
    labeler = Labeler()
    assert (stored.model, stored.partial) == (labeler.model_hash, False)
    assert len(read(tmp_path / "a.mp4")[0]) == 4
    for index, result in zip([2, 4, 6, 8], results, strict=True):
        assert (result.index, result.stamp_ns, result.frame_id) == (index, stamp(index), "cam_optical")
        assert result.transform == (-1, 0, 160, 0, -1, 120)
        np.testing.assert_array_equal(result.posteriors, labeler.update(pictures[index], stamp(index)).posteriors)
        np.testing.assert_array_equal(cv2.imread(str(masks / f"{index:06d}.png"), cv2.IMREAD_UNCHANGED), result.labels)

    endpoint = f"tcp://127.0.0.1:{free_port()}"
    publisher = start_cli("run", recording, "--publish", endpoint, "--wait-for", 1)
    with Subscriber(endpoint, lossless=True) as subscriber:
        assert_same_results(subscriber, results)
    assert publisher.wait(60) == 0


def test_a_damaged_folder_is_labelled_with_its_times_and_marked_partial(tmp_path, cli):
    (folder := tmp_path / "drive").mkdir()
    for frame in RenderedDrive(160, 120, count=2):
        cv2.imwrite(str(folder / f"{frame.index}.png"), frame.bgr)
    (folder / "2.png").touch()
    (tmp_path / "times.txt").write_text("1.5\n1.75\n2\n")
    process = cli("run", folder, "--timestamps", tmp_path / "times.txt", "--record", tmp_path / "a.mcap")
    assert process.returncode == 3, process.stderr
    assert "is partial: 2.png" in process.stderr and "Labelled 2 frames" in process.stdout
    with Recording(tmp_path / "a.mcap") as recording:
        assert [result.stamp_ns for result in recording] == [1_500_000_000, 1_750_000_000]
        assert recording.partial


def test_a_sources_new_place_is_refused_where_nothing_would_use_it(tmp_path, cli):
    recording = record(tmp_path / "a.mcap", [street(0)])
    refused = cli("run", recording, "--source", tmp_path, "--record", tmp_path / "b.mcap")
    assert (refused.returncode, "--view" in refused.stderr, (tmp_path / "b.mcap").exists()) == (1, True, False)
    assert "Republished 1 frame in" in cli("run", recording, "--record", tmp_path / "b.mcap").stdout
