"""What a bag tells of a camera: its lens from CameraInfo, its mounting from TF, and its poses from Odometry."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from skyground.errors import InputError, SettingsError
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.camera_info import info_topics, is_rectified, lens_from_message
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.geometry.tf_tree import TfTree
from skyground.stream.geometry.trajectory import Pose, StampedPose
from skyground.stream.sources.bags.bag import Bag
from skyground.stream.sources.bags.messages import CAMERA_INFO, ODOMETRY, TF_TYPES, ImageMessage, deserialize, type_of
from skyground.stream.sources.bags.storage import Stored
from skyground.stream.timing import SECOND

_FIRST_INFOS = 10  # a driver may publish before it has loaded its calibration
_TF_WAIT_NS = 3 * SECOND  # for every link on /tf to have been sent once
_STEADY_DEGREES, _STEADY_METRES = 1.0, 0.03


def find_calibration(bag: Bag, topic: str, first: ImageMessage) -> tuple[Calibration, dict[str, str], TfTree]:
    """With where each half came from, or why it is missing. Nothing is said of a bag with neither CameraInfo nor TF."""
    lens, mounting, findings, tree = None, None, {}, TfTree(first.frame_id)
    try:
        lens, findings["lens"] = _find_lens(bag, topic, first)
    except (SettingsError, InputError) as error:
        findings["lens"] = str(error)
    try:
        mounting, findings["mounting"] = _find_mounting(bag, topic, tree)
    except (SettingsError, InputError) as error:
        findings["mounting"] = str(error) if _topics(bag, TF_TYPES) else "the bag has no TF"
    return Calibration(lens, mounting), findings if _topics(bag, (CAMERA_INFO, *TF_TYPES)) else {}, tree


def find_odometry(bag: Bag, wanted: str, topic: str, tree: TfTree) -> tuple[list[StampedPose], Pose]:
    """The poses on the topic `wanted`, and where TF puts the camera of `topic` on what they follow."""
    names = _topics(bag, (ODOMETRY,))
    if not (chosen := [name for name in names if name.lstrip("/") == wanted.lstrip("/")]):
        raise InputError(f"there is no odometry file or topic {wanted}; its {ODOMETRY}: {', '.join(names) or 'none'}")
    poses, child = [], ""
    for message in filter(None, map(deserialize, _stored(bag, chosen))):
        poses.append(StampedPose.of_message(message))
        child = message.child_frame_id
    _read_tf(bag, topic, tree, lambda: tree.joins(child))
    try:
        return list(filter(None, poses)), tree.offset_in(child)
    except SettingsError as error:
        raise InputError(f"{error}; mend the bag's TF, or give the camera's own poses in a TUM file") from error


def _find_lens(bag: Bag, topic: str, first: ImageMessage) -> tuple[Lens, str]:
    name = _info_topic(bag, topic, first)
    problem = SettingsError(f"{name} has no whole message")
    for message in _first_messages(bag, name):
        try:
            lens = lens_from_message(message, is_rectified(topic))
            return lens, f"{lens.summary}, from {name}"
        except SettingsError as error:
            problem = error
    raise problem


def _info_topic(bag: Bag, topic: str, first: ImageMessage) -> str:
    """The one beside the images, or the only one with their frame."""
    infos = {"/" + name.lstrip("/"): name for name in _topics(bag, (CAMERA_INFO,))}
    if beside := [infos[name] for name in info_topics(topic, first.raw) if name in infos]:
        return beside[0]
    alike = [
        name
        for name in infos.values()
        if first.frame_id and any(each.header.frame_id == first.frame_id for each in _first_messages(bag, name, 1))
    ]
    if len(alike) != 1:
        raise SettingsError(f"no CameraInfo goes with {topic}")
    return alike[0]


def _read_tf(bag: Bag, topic: str, tree: TfTree, joined: Callable[[], object]) -> Iterator[Stored]:
    """Adds all the static TF, and the moving until the tree is `joined`. Gives the rest, if any was needed."""
    spaces = {name: name.strip("/").rpartition("/") for name in _topics(bag, TF_TYPES)}
    ours = {
        name: end for name, (space, _, end) in spaces.items() if not space or topic.strip("/").startswith(space + "/")
    }
    # As in tf2, the last static transform of a frame holds for all time.
    for stored in _stored(bag, [name for name, end in ours.items() if end == "tf_static"]):
        tree.add(deserialize(stored))
    moving, start_ns = _stored(bag, [name for name, end in ours.items() if end == "tf" and not joined()]), None
    for stored in moving:
        tree.add(deserialize(stored))
        start_ns = stored.log_ns if start_ns is None else start_ns
        if joined() or stored.log_ns - start_ns > _TF_WAIT_NS:
            break
    return moving


def _find_mounting(bag: Bag, topic: str, tree: TfTree) -> tuple[Mounting, str]:
    moving = _read_tf(bag, topic, tree, lambda: tree.ground)
    mounting = tree.mounting()
    # A link on /tf may be a joint, and one mounting must hold for the whole bag.
    links = [name.encode() for name in tree.links]
    for stored in moving:
        if any(name in stored.data for name in links) and tree.add(deserialize(stored)):
            later = tree.mounting()
            turn = max(
                abs(later.pitch_deg - mounting.pitch_deg), abs((later.roll_deg - mounting.roll_deg + 180) % 360 - 180)
            )
            if turn > _STEADY_DEGREES or abs(later.height_m - mounting.height_m) > _STEADY_METRES:
                raise SettingsError(f"TF moves the camera against {tree.ground}, so no one mounting holds")
    return mounting, f"{mounting.summary}, from TF over {tree.ground}"


def _topics(bag: Bag, types: Collection[str]) -> list[str]:
    return sorted({topic.name for topic in bag.topics if type_of(topic) in types and topic.encoding in ("ros1", "cdr")})


def _stored(bag: Bag, names: Collection[str]) -> Iterator[Stored]:
    """It stops at their last message, which for /tf_static is mostly near the start."""
    return islice(bag.messages(names), bag.count(names))


def _first_messages(bag: Bag, name: str, count: int = _FIRST_INFOS) -> Iterator[Any]:
    whole = (stored for stored in islice(_stored(bag, {name}), count) if type_of(stored.topic) == CAMERA_INFO)
    return filter(None, map(deserialize, whole))
