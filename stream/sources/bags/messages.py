"""The kinds of message that are read from bags. Those that hold pictures are brought to one shape."""

import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from mcap.exceptions import McapError
from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from skyground.errors import InputError
from skyground.models.picture_files import DamagedFrameError, Decoded
from skyground.stream.sources.bags.storage import Stored, Topic
from skyground.stream.sources.reader import Entry
from skyground.stream.timing import SECOND

# With a definition for the bags that carry none. The two of sensor_msgs come with `rosbags`.
_STAMPED = "builtin_interfaces/Time timestamp\nstring frame_id\n"
_CAMERA_TYPES = {
    "sensor_msgs/Image": "",
    "sensor_msgs/CompressedImage": "",
    "foxglove/RawImage": _STAMPED + "uint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data",
    "foxglove/CompressedImage": _STAMPED + "uint8[] data\nstring format",
    "foxglove/CompressedVideo": _STAMPED + "uint8[] data\nstring format",
    "ffmpeg_image_transport_msgs/FFMPEGPacket": "std_msgs/Header header\nint32 width\nint32 height\n"
    "string encoding\nuint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
}
CAMERA_INFO, TF_TYPES = "sensor_msgs/CameraInfo", ("tf2_msgs/TFMessage", "tf/tfMessage")
ODOMETRY = "nav_msgs/Odometry"
_TYPES = {**_CAMERA_TYPES, CAMERA_INFO: "", ODOMETRY: ""}
_TYPES |= dict.fromkeys(TF_TYPES, "geometry_msgs/TransformStamped[] transforms")
# What a damaged message raises. Older releases of `rosbags` do not wrap their errors.
_DAMAGE = (SerdeError, DecodeError, UnicodeDecodeError, AssertionError, IndexError, ValueError, struct.error)
# image_transport's zstd topic: height, width, is_bigendian, step and the length of the encoding's name, which follows.
_ZSTD_HEAD = struct.Struct("<II?II")


class ImageMessage(NamedTuple):
    stamp_ns: int
    log_ns: int
    frame_id: str = ""
    format: str = ""  # a raw image's encoding, or the format of a compressed one or a packet; lower case
    data: memoryview = memoryview(b"")
    raw: bool = False
    width: int = 0
    height: int = 0
    step: int = 0  # bytes from one row of a raw image to the next
    big_endian: bool = False
    packed: bool = False  # a raw image whose data is compressed
    lost: bool = False  # it only keeps the place of a message that damage took

    def entry(self, load: Callable[[], Decoded] | None) -> Entry:
        return Entry(self.stamp_ns, None if self.lost else load, frame_id=self.frame_id, log_time_ns=self.log_ns)


def holds_pictures(topic: Topic) -> bool:
    """Also of kinds that cannot be read, so that those are refused by name."""
    return bool(re.search("Image$|Video$|FFMPEGPacket$|^theora_image_transport", topic.type))


def type_of(topic: Topic) -> str:
    """The same in ROS 1, ROS 2 and protobuf."""
    return topic.type.replace("/msg/", "/").replace("foxglove_msgs/", "foxglove/").replace(".", "/")


def deserialize(stored: Stored) -> Any:
    """A CameraInfo, TF or Odometry message, or None if it is damaged."""
    decode = _deserializer(stored.topic)
    try:
        return decode(stored.data)
    except _DAMAGE:
        return None


def parse(stored: Stored) -> ImageMessage:
    decode = _deserializer(stored.topic)
    try:
        picture = _picture(decode(stored.data), stored)
        return _zstd_picture(picture) if picture.format == "zstd" else picture
    except _DAMAGE as error:
        raise DamagedFrameError("a message is damaged") from error


def _zstd_picture(picture: ImageMessage) -> ImageMessage:
    height, width, big_endian, step, length = _ZSTD_HEAD.unpack_from(picture.data)
    rest = picture.data[_ZSTD_HEAD.size :]
    encoding = bytes(rest[:length]).decode().lower()
    picture = picture._replace(format=encoding, data=rest[length:], raw=True, packed=True)
    return picture._replace(width=width, height=height, step=step, big_endian=big_endian)


def _picture(message: Any, stored: Stored) -> ImageMessage:
    header = getattr(message, "header", message)
    stamp = header.stamp if hasattr(header, "stamp") else header.timestamp
    protobuf = stored.topic.encoding == "protobuf"
    seconds, nanoseconds = (stamp.seconds, stamp.nanos) if protobuf else (stamp.sec, stamp.nanosec)
    return ImageMessage(
        stamp_ns=seconds * SECOND + nanoseconds,
        log_ns=stored.log_ns,
        frame_id=header.frame_id,
        format=(message.format if hasattr(message, "format") else message.encoding).strip().lower(),
        data=memoryview(message.data),
        raw=hasattr(message, "step"),
        width=getattr(message, "width", 0),
        height=getattr(message, "height", 0),
        step=getattr(message, "step", 0),
        big_endian=bool(getattr(message, "is_bigendian", False)),
    )


@cache
def _deserializer(topic: Topic) -> Callable[[bytes], Any]:
    kind = type_of(topic)
    if kind not in _TYPES:
        raise InputError(f"has the type {topic.type}, which cannot be decoded")
    try:
        if topic.encoding in ("ros1", "cdr"):
            return _ros_deserializer(topic, kind)
        schema = Schema(id=1, name=topic.type, encoding="protobuf", data=topic.definition)
        decoder: Callable[[bytes], Any] | None = DecoderFactory().decoder_for(topic.encoding, schema)
    except (TypesysError, McapError, DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"has a damaged definition of {topic.type}") from error
    if decoder is None:
        raise InputError(f"is encoded as {topic.encoding}, which cannot be decoded")
    return decoder


def _ros_deserializer(topic: Topic, kind: str) -> Callable[[bytes], Any]:
    name = kind.replace("/", "/msg/")
    store = get_typestore(Stores.ROS1_NOETIC if topic.encoding == "ros1" else Stores.ROS2_HUMBLE)
    if name not in store.types:
        # The bag's own definition comes first: FFMPEGPacket's fields have changed between releases.
        store.register({name: get_types_from_msg(topic.definition.decode() or _TYPES[kind], name)[name]})
    return partial(store.deserialize_ros1 if topic.encoding == "ros1" else store.deserialize_cdr, typename=name)
