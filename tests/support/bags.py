"""Bags written by `rosbags` and `mcap`, whose readers the product does not use."""

from dataclasses import replace
from functools import cache

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
VIDEO, PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
RAW_IMAGE = "foxglove_msgs/msg/RawImage"
INFO, TF = "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
FIRST_STAMP = 1_700_000_000_123_456_789
LOG_DELAY = 987_654_321_000


def stamp(index):
    return FIRST_STAMP + index * 100_000_001


@cache
def typestore(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    stamped = "builtin_interfaces/Time timestamp\nstring frame_id\n"
    video = stamped + "uint8[] data\nstring format"
    image = stamped + "uint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data"
    packet = (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
        "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data"
    )
    for kind, text in {VIDEO: video, RAW_IMAGE: image, PACKET: packet}.items():
        store.register(get_types_from_msg(text, kind))
    if TF not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store


def raw(pixels, encoding="bgr8", *, padding=0, height=None, big_endian=False):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), [(0, 0), (0, padding)])
    size = {"height": height or len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return IMAGE, {**size, "encoding": encoding, "is_bigendian": int(big_endian), "data": rows.ravel()}


def compressed(data, format, kind=COMPRESSED):
    data = np.frombuffer(bytes(data), np.uint8)
    if kind == PACKET:
        return kind, dict(width=64, height=48, encoding=format, pts=0, flags=0, is_bigendian=False, data=data)  # noqa: C408
    return kind, {"format": format, "data": data}


def camera_info(width, height, focal, cy=None, k1=-0.1):
    k = np.array([[focal, 0, (width - 1) / 2], [0, focal, cy or (height - 1) / 2], [0, 0, 1]]) * bool(focal)
    p = np.column_stack([k * (0.9, 0.9, 1), np.zeros(3)])
    matrices = {"d": np.array([k1, 0.0, 0, 0, 0]), "k": k.ravel(), "r": np.eye(3).ravel(), "p": p.ravel()}
    size = {"width": width, "height": height, "binning_x": 0, "binning_y": 0}
    return INFO, {**size, "distortion_model": "plumb_bob", **matrices}


def transforms(*links):
    """Each is a parent, a child, a quaternion and a height or a whole translation."""
    return TF, {"links": links}


def odometry(x, y, yaw, child="base_link"):
    return ODOMETRY, {"child": child, "at": (x, y, 0), "turn": (0, 0, np.sin(yaw / 2), np.cos(yaw / 2))}


def serialise(ros1, kind, fields, stamp_ns):
    store = typestore(ros1)
    time = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = store.types["std_msgs/msg/Header"](*[0] * ros1, time, "cam_optical")
    head = {"timestamp": time, "frame_id": "cam_optical"} if "foxglove" in kind else {"header": header}
    if kind == INFO:
        fields = {name.upper() if ros1 and len(name) == 1 else name: value for name, value in fields.items()}
        fields["roi"] = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    if kind == TF:
        names = "TransformStamped", "Transform", "Vector3", "Quaternion"
        stamped, transform, vector, quaternion = (store.types[f"geometry_msgs/msg/{name}"] for name in names)
        links = [
            stamped(replace(header, frame_id=parent), child, transform(vector(*np.r_[0, 0, z][-3:]), quaternion(*turn)))
            for parent, child, turn, z in fields["links"]
        ]
        head, fields = {}, {"transforms": links}
    if kind == ODOMETRY:

        def new(name, *values):
            return store.types[f"geometry_msgs/msg/{name}"](*values)

        pose, still = (
            new("Pose", new("Point", *fields["at"]), new("Quaternion", *fields["turn"])),
            new("Vector3", 0, 0, 0),
        )
        twist = new("TwistWithCovariance", new("Twist", still, still), np.zeros(36))
        fields = {
            "child_frame_id": fields["child"],
            "pose": new("PoseWithCovariance", pose, np.zeros(36)),
            "twist": twist,
        }
    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(store.types[kind](**head, **fields), kind))


def write_bag(path, topics, storage="ros1", *, first=0, stamp=stamp):
    """`topics` maps a name to its messages. `storage` is a kind, and perhaps a compression after a space."""
    storage, _, compression = storage.partition(" ")
    ros1 = storage.endswith("ros1")
    store = typestore(ros1)
    messages = sorted(
        (FIRST_STAMP + LOG_DELAY + index * 10**8, name, serialise(ros1, *message, stamp(index)))
        for name, each in topics.items()
        for index, message in enumerate(each, first)
    )
    if storage.startswith("bare"):
        with path.open("wb") as file:
            writer = McapWriter(file, 40_000, CompressionType[compression or "NONE"])
            writer.start("ros1" if ros1 else "")
            channels = {}
            for name, ((kind, _), *_) in topics.items():
                text = store.generate_msgdef(kind, ros_version=2 - ros1)[0].encode()
                schema = writer.register_schema(kind.replace("/msg", "") if ros1 else kind, f"ros{2 - ros1}msg", text)
                channels[name] = writer.register_channel(name, "ros1" if ros1 else "cdr", schema)
            for log_ns, name, data in messages:
                writer.add_message(channels[name], log_ns, data, log_ns)
            writer.finish()
        return path
    if ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 40_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {name: writer.add_connection(name, each[0][0], typestore=store) for name, each in topics.items()}
        for log_ns, name, data in messages:
            writer.write(connections[name], log_ns, data)
    return path
