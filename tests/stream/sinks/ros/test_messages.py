"""The messages of `--record-ros` and the node, read back by a decoder that shares no code with the writer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from support.media import assert_same_results, made_up_result
from support.samples import full_result, make_map

from skyground.models.classes import GROUND, OBJECT, SKY
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.local_map import OBSTACLE, Ego
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.recording import Recording
from skyground.stream.result import IDENTITY, Result
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sources.decoding.pixels import TURNS, Decoded, orient
from skyground.stream.transport.health import Health
from skyground.stream.transport.status import Status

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
    box = Thing(7, "object", 0.75, 1.0, (84, 25, 101, 54), (6.0, -0.5), True, (-2, 1), 3, (1, 1.5), (0.5, 0.1, 0.2))
    things = box, Thing(8, "object", 0.5, 0.0, (0, 0, 2, 2))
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
    _, transform = orient(Decoded(np.dstack([stored] * 3)), TURNS[rotate])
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


def test_the_scan_keeps_its_infinities(tmp_path):
    result = street()
    (scan,) = recorded(tmp_path / "a.mcap", [result], CALIBRATION)["scan"]
    np.testing.assert_array_equal(scan.ranges, result.scan.ranges)
    np.testing.assert_allclose(scan.angle_min + scan.angle_increment * np.arange(120), BEARINGS, atol=1e-6)
    assert (scan.range_min, scan.range_max, scan.angle_max) == pytest.approx((1.2, 15, BEARINGS[-1]))


def test_things_carry_their_size_covariance_and_motion(tmp_path):
    topics = recorded(tmp_path / "a.mcap", [street(), replace(street(), things=())], CALIBRATION)
    (thing,), (cloud, empty) = topics["things_3d"][0].detections, topics["things_motion"]
    (guess,), size = thing.results, thing.bbox.size
    assert (thing.id, guess.hypothesis.class_id, guess.hypothesis.score) == ("7", "object", 0.75)
    assert (guess.pose.pose.position.x, guess.pose.pose.position.y, size.y, size.z) == (6, -0.5, 1, 1.5)
    assert np.reshape(guess.pose.covariance, (6, 6))[:2, :2].tolist() == [[0.5, 0.1], [0.1, 0.2]]
    rows = np.frombuffer(cloud.data, [(field.name, {6: "<u4", 7: "<f4"}[field.datatype]) for field in cloud.fields])
    assert rows[["id", "x", "y", "vx", "vy", "time_to_contact", "is_moving"]][0].item() == (7, 6, -0.5, -2, 1, 3, 1)
    assert np.isnan(rows[["x", "vx", "time_to_contact"]][1].item()).all()
    assert (cloud.point_step, empty.width) == (rows.itemsize, 0)


def test_odometry_is_published_only_when_it_comes_from_the_pictures(tmp_path):
    egos = None, Ego(2.0, 0.25, (3.0, 4.0, 1.0)), Ego(5.0, 0.0, (0.0, 0.0, 0.0), visual=False)
    (odom,) = recorded(tmp_path / "a.mcap", [street(ego=ego, frame_id="eye") for ego in egos])["odom"]
    pose, twist = odom.pose.pose, odom.twist.twist
    assert (odom.header.frame_id, odom.child_frame_id) == ("eye_odom", "eye_scan")
    assert (pose.position.x, pose.position.y, twist.linear.x, twist.angular.z) == (3, 4, 2, 0.25)
    assert pose.orientation.z == pytest.approx(np.sin(0.5))


def open_road(where=(), value=np.nan, *patches, **fields):
    ranges = np.full(120, np.inf, np.float32)
    ranges[where or np.s_[:0]] = value
    return replace(street(**fields), scan=Scan(BEARINGS, ranges, 1.2, 15.0), map=make_map(*patches))


def test_the_grid_and_the_obstacles_hold_what_the_camera_has_passed(tmp_path):
    result = open_road((), np.nan, (1, 1, 9, -2, 1), (OBSTACLE, -3, -2.9, 1, 1.2))
    topics = recorded(tmp_path / "a.mcap", [result])
    np.testing.assert_allclose(points(topics["obstacles"][0])[0], [[-2.95, 1.05, 0.3], [-2.95, 1.15, 0.3]], atol=1e-6)
    info = (message := topics["grid"][0]).info
    grid, corner = np.reshape(message.data, (info.height, info.width)), info.origin.position
    places = (np.array([(-2.95, 1.05), (8.95, -1.95), (9.05, 0), (5, 1.05)]) - (corner.x, corner.y)) // info.resolution
    assert [grid[row, column] for column, row in places.astype(int)] == [100, 0, -1, -1]


@pytest.mark.parametrize(
    "blind", [open_road(np.s_[:]), open_road(np.s_[50:70]), open_road(fault="knocked")], ids=["all", "ahead", "fault"]
)
def test_obstacles_are_withheld_exactly_while_the_status_is_degraded(tmp_path, blind):
    results = [replace(result, stamp_ns=stamp) for stamp, result in enumerate([open_road(), blind, open_road()])]
    health, states = Health(Status(camera="camera", state="starting")), []
    for result in results:
        health.add(result, 0)
        states.append(health.status(0).state)
    assert states == ["ok", "degraded", "ok"]
    assert [cloud.header.stamp.nanosec for cloud in recorded(tmp_path / "a.mcap", results)["obstacles"]] == [0, 2]


def test_a_blind_spot_ahead_is_an_obstacle_but_the_pictures_edge_is_not(tmp_path):
    x, y, _ = points(recorded(tmp_path / "a.mcap", [open_road([*range(10), 58, 59, 60, 61])])["obstacles"][0])[0].T
    np.testing.assert_allclose([np.hypot(x, y), np.arctan2(y, x)], [[1.2] * 4, BEARINGS[58:62]], atol=1e-5)


def test_an_obstacle_seen_within_range_min_is_marked_where_it_is(tmp_path):
    topics = recorded(tmp_path / "a.mcap", [open_road(60, 0.9)])
    assert topics["scan"][0].ranges[60] == -np.inf
    np.testing.assert_allclose(points(topics["obstacles"][0])[0], [[0.9, 0, 0.3]], atol=0.01)


def test_what_is_latched_comes_when_it_changes_and_what_nobody_reads_is_not_built(monkeypatch):
    from skyground.stream.sinks.ros import ground, messages

    monkeypatch.setattr(ground, "cloud", None)
    camera, higher = messages.Messages(), replace(CALIBRATION, mounting=Mounting(height_m=2.0, pitch_deg=10.0))
    sent = [
        [topic.name for topic, _ in camera.of(street(), calibration, lambda topic: topic.name == "scan")]
        for calibration in (None, CALIBRATION, CALIBRATION, higher)
    ]
    assert sent == [["label_info", "kind_label_info", "scan"], ["/tf_static", "scan"], ["scan"], ["/tf_static", "scan"]]
