"""The messages of `--record-ros` and the node, read back by a decoder that shares no code with the writer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from support.media import assert_same_results, made_up_result
from support.samples import full_result

from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.recording import Recording
from skyground.stream.result import BODY_ID, IDENTITY, Result
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sources.decoding.pixels import TURNS, Upright, orient

highlevel = pytest.importorskip("rosbags.highlevel")
decoder = pytest.importorskip("mcap_ros2.decoder")

LENS = Lens(width=160, height=120, fx=100.0, fy=105.0, cx=84.0, cy=55.0, distortion=(-0.1, 0.02, 0.004, -0.003, 0.0))
CALIBRATION = Calibration(LENS, Mounting(height_m=1.0, pitch_deg=10.0, roll_deg=3.0))
BEARINGS = np.radians(np.arange(-59.5, 60) / 2).astype(np.float32)


def recorded(path, results, calibration=None):
    """Each topic's messages, by the last word of its name."""
    frame = Frame(bgr=None, index=0, stamp_ns=0, clock="", name="", calibration=calibration)
    with Recorder(path, settings={}, model="abc123", ros=True) as sink:
        for result in results:
            sink.write(result, frame)
    topics = {}
    with path.open("rb") as file:
        for _, channel, _, message in make_reader(file, True, [decoder.DecoderFactory()]).iter_decoded_messages():
            topics.setdefault(channel.topic.rpartition("/")[2], []).append(message)
    return topics


def street(**fields):
    """From right to left: unseen, too near, a box at 6 m, and clear but for a pole at 3 m. A patch shows nothing."""
    ranges = np.repeat(np.array([np.nan, -np.inf, 6, np.inf, np.inf, np.inf], np.float32), 20)
    ranges[70] = 3
    segments = np.zeros((120, 160), np.uint16)
    segments[40:], segments[25:54, 84:101], segments[60:66, 35:45] = 1, 2, 3
    weights = np.vstack([255 * np.eye(5)[[SKY, GROUND, OBJECT]], np.zeros(5)]).astype(np.uint8)
    things = Thing(7, "object", 0.75, 0.0, (84, 25, 101, 54), (6.0, -0.5)), Thing(8, "object", 0.5, 0.0, (0, 0, 2, 2))
    own = {"segment_map": segments, "segment_ids": np.arange(4), "segment_weights": weights, "things": things}
    return Result(index=0, stamp_ns=5, width=160, height=120, scan=Scan(BEARINGS, ranges, 1.2, 15.0), **own, **fields)


def pixels(image):
    assert (image.encoding, image.step) == ("mono8", image.width)
    return np.frombuffer(image.data, np.uint8).reshape(image.height, image.width)


def points(cloud):
    assert [(field.name, field.offset, field.datatype) for field in cloud.fields] == [
        ("x", 0, 7),
        ("y", 4, 7),
        ("z", 8, 7),
    ]
    return np.frombuffer(cloud.data, "<f4").reshape(cloud.height, cloud.width, 3)


def test_images_and_their_names_come_with_the_sources_stamp(tmp_path):
    results = [full_result(index, frame_id="eye") for index in range(3)]
    topics = recorded(path := tmp_path / "a.mcap", results)
    for index, result in enumerate(results):
        images = [topics[name][index] for name in ("classes", "kinds", "confidence", "kind_confidence")]
        for header in (image.header for image in images):
            assert (header.stamp.sec * 10**9 + header.stamp.nanosec, header.frame_id) == (result.stamp_ns, "eye")
        expected = result.labels, result.kinds, 255 * result.posteriors.max(axis=2), 255 * result.kind_confidence
        np.testing.assert_allclose([*map(pixels, images)], expected, atol=0.51)
    classes, kinds = (
        [{entry.class_id: entry.class_name for entry in info.class_map} for info in topics[name]]
        for name in ("label_info", "kind_label_info")
    )
    assert classes == [{0: "sky", 1: "ground", 2: "solid", 3: "porous", 4: "object", 255: "unknown"}]
    assert kinds == [{**dict(enumerate(results[0].kind_names)), 255: "unknown"}]
    with highlevel.AnyReader([path]) as bag:
        read = [bag.deserialize(data, connection.msgtype) for connection, _, data in bag.messages()]
    assert len(read) == sum(map(len, topics.values()))
    with Recording(path) as recording:
        assert_same_results(recording, results)


def test_a_source_with_no_frame_and_no_calibration_gets_a_frame_and_no_metres(tmp_path):
    topics = recorded(tmp_path / "a.mcap", [result := made_up_result(0, frame_id="", camera="left eye")])
    assert topics.keys().isdisjoint(["scan", "obstacles", "points", "grid", "things_3d", "tf_static"])
    (info,) = topics["camera_info"]
    assert (info.header.frame_id, info.width, info.height, any(info.k)) == ("left_eye_optical", 64, 48, False)
    assert not pixels(topics["confidence"][0])[result.labels == 255].any()


@pytest.mark.parametrize(("rotate", "frame_id"), [(0, ""), (0, "eye"), (90, "eye"), (180, "eye"), (270, "eye")])
def test_tf_and_camera_info_put_each_point_back_on_its_pixel(tmp_path, rotate, frame_id):
    stored = np.rot90(street().labels, rotate // 90)
    transform = orient(Upright(np.dstack([stored] * 3)), TURNS[rotate]).transform
    assert (transform == IDENTITY) == (not rotate)
    topics = recorded(tmp_path / "a.mcap", [street(clock="ros", transform=transform, frame_id=frame_id)], CALIBRATION)
    (cloud,), (info,), (classes,), (link,) = (
        *map(topics.get, ("points", "camera_info", "classes")),
        topics["tf_static"][0].transforms,
    )
    np.testing.assert_array_equal(pixels(classes), stored)
    assert (info.height, info.width) == (cloud.height, cloud.width) == stored.shape

    frames = [info.header.frame_id, cloud.header.frame_id]
    assert [link.header.frame_id, link.child_frame_id] == (frames if frame_id else frames[::-1])
    q, t = link.transform.rotation, link.transform.translation
    axis, shift = np.array([q.x, q.y, q.z]), np.array([t.x, t.y, t.z])
    turn = cv2.Rodrigues(axis / np.linalg.norm(axis) * 2 * np.arccos(q.w))[0]
    rows, columns = np.nonzero(np.isfinite(points(cloud)[..., 0]))
    placed = points(cloud)[rows, columns]
    optical = placed @ turn.T + shift if frame_id else (placed - shift) @ turn
    back = cv2.projectPoints(optical, np.zeros(3), np.zeros(3), np.reshape(info.k, (3, 3)), np.array(info.d))[0]
    assert len(rows) > 3000
    np.testing.assert_allclose(back[:, 0], np.c_[columns, rows], atol=0.4)

    box = topics["things"][0].detections[0].bbox
    rows, columns = np.nonzero(stored == OBJECT)
    assert (box.center.position.x, box.center.position.y) == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5))
    assert (box.size_x, box.size_y) == (np.ptp(columns) + 1, np.ptp(rows) + 1)


def test_the_cloud_has_ground_only_where_the_scan_is_clear(tmp_path):
    cloud = points(recorded(tmp_path / "a.mcap", [result := street()], CALIBRATION)["points"][0])
    placed = np.isfinite(cloud[..., 0])
    assert set(result.labels[placed]) == {GROUND, OBJECT}
    x, y, z = cloud[placed & (result.labels == GROUND)].T
    degrees, metres = np.degrees(np.arctan2(y, x)), np.hypot(x, y)
    assert np.abs(z).max() < 0.01
    assert metres[degrees < -10.2].max(initial=0) < 1.21
    assert 5 < metres[degrees < -0.2].max() < 6.01 < 12 < metres.max() < 15.01
    x, y, z = cloud[30:45, 88:98].T  # the box, which stands
    np.testing.assert_allclose(np.hypot(x, y), 6, atol=0.01)
    assert z.min() > 0.3


def test_the_scan_keeps_its_infinities_and_what_is_too_near_is_an_obstacle(tmp_path):
    topics = recorded(tmp_path / "a.mcap", [result := street()], CALIBRATION)
    (scan,), (x, y, _) = topics["scan"], points(topics["obstacles"][0])[0].T
    np.testing.assert_array_equal(scan.ranges, result.scan.ranges)
    np.testing.assert_allclose(scan.angle_min + scan.angle_increment * np.arange(120), BEARINGS, atol=1e-6)
    assert (scan.range_min, scan.range_max, scan.angle_max) == pytest.approx((1.2, 15, BEARINGS[-1]))
    np.testing.assert_allclose(np.hypot(x, y)[:21], [6] * 20 + [3], atol=1e-5)
    np.testing.assert_allclose(np.unique(np.arctan2(y, x)[21:].round(5)), BEARINGS[20:40], atol=2e-5)
    along = np.unique(np.r_[0, np.hypot(x, y)[21:]])
    assert np.diff(along).max() < 0.101 and along[-1] == pytest.approx(1.2)
    (thing,) = topics["things_3d"][0].detections
    (guess,) = thing.results
    assert (thing.id, guess.hypothesis.class_id, guess.hypothesis.score) == ("7", "object", 0.75)
    assert (guess.pose.pose.position.x, guess.pose.pose.position.y, thing.bbox.size.y) == pytest.approx((6, -0.5, 1.02))


def open_road(tmp_path, where, value):
    ranges = np.full(120, np.inf, np.float32)
    ranges[where] = value
    return recorded(tmp_path / "a.mcap", [replace(street(), scan=Scan(BEARINGS, ranges, 1.2, 15.0))])


@pytest.mark.parametrize("blind", [np.s_[:], np.s_[:60], np.s_[50:70]])
def test_a_camera_that_is_blind_ahead_keeps_no_costmap_current(tmp_path, blind):
    topics = open_road(tmp_path, blind, np.nan)
    assert "scan" in topics and "obstacles" not in topics


def test_a_blind_spot_ahead_is_an_obstacle_but_the_pictures_edge_is_not(tmp_path):
    x, y, _ = points(open_road(tmp_path, np.r_[:10, 58:62], np.nan)["obstacles"][0])[0].T
    np.testing.assert_allclose([np.hypot(x, y), np.arctan2(y, x)], [[1.2] * 4, BEARINGS[58:62]], atol=1e-5)


def test_an_obstacle_seen_within_range_min_is_marked_where_it_is(tmp_path):
    topics = open_road(tmp_path, 60, 0.9)
    assert topics["scan"][0].ranges[60] == -np.inf
    np.testing.assert_allclose(points(topics["obstacles"][0])[0], [[0.9, 0, 0]], atol=0.01)


@pytest.mark.parametrize(("bottom", "bonnet", "placed"), [(120, False, True), (100, True, True), (100, False, False)])
def test_a_thing_whose_foot_is_out_of_view_is_at_range_min(tmp_path, bottom, bonnet, placed):
    result = replace(street(), things=(Thing(9, "object", 0.9, 0.0, (0, 10, 80, bottom)),))
    if bonnet:
        result.segment_map[100:], result.segment_ids[3] = 3, BODY_ID
    (message,) = recorded(tmp_path / "a.mcap", [result], CALIBRATION)["things_3d"]
    places = [(each.bbox.center.position.x, each.bbox.center.position.y) for each in message.detections]
    assert places == [pytest.approx((1.15, 0.33), abs=0.01)] * placed


def test_a_grid_cell_is_free_only_if_all_of_it_was_seen_clear(tmp_path):
    (message,) = recorded(tmp_path / "a.mcap", [result := street()], CALIBRATION)["grid"]
    info, grid = message.info, np.reshape(message.data, (message.info.height, message.info.width))
    corner = np.array([info.origin.position.x, info.origin.position.y])

    def at(degrees, metres):
        place = metres * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        return grid[tuple(((place - corner) // info.resolution).astype(int)[::-1])]

    assert [at(-5, 4), at(12, 14)] == [0, 0]
    assert [at(-5.25, 6), at(5.25, 3), at(-15.25, 1.2), at(-15.25, 0.5)] == [100] * 4
    unseen = (-25, 4), (-15, 4), (-5, 8), (5.25, 4), (12, 16), (12, 0.8), (35, 5)
    assert [at(*place) for place in unseen] == [-1] * len(unseen)

    free = np.argwhere(grid == 0)[:, ::-1]
    x, y = (corner + info.resolution * (free + np.random.default_rng(0).random((50, *free.shape)))).T
    bins = np.floor(np.degrees(np.arctan2(y, x)) * 2).astype(int) + 60
    assert bins.min() >= 0
    assert (np.hypot(x, y) <= result.scan.ranges[bins]).all()


def test_what_is_latched_comes_when_it_changes_and_what_nobody_reads_is_not_built(monkeypatch):
    from skyground.stream.sinks.ros import ground, messages

    monkeypatch.setattr(ground, "cloud", None)
    camera, higher = messages.Messages(), replace(CALIBRATION, mounting=Mounting(height_m=2.0, pitch_deg=10.0))
    sent = [
        [topic.name for topic, _ in camera.of(street(), calibration, lambda topic: topic.name == "scan")]
        for calibration in (None, CALIBRATION, CALIBRATION, higher)
    ]
    assert sent == [["label_info", "kind_label_info", "scan"], ["/tf_static", "scan"], ["scan"], ["/tf_static", "scan"]]
