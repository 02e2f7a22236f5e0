"""A camera's topics in a running ROS 2 system: its images, its CameraInfo, and its place in the static TF."""

import logging
import time
from collections.abc import Iterator
from threading import Event

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from skyground.errors import InputError, SettingsError
from skyground.models.picture_files import Decoded
from skyground.stream.frame import Frame
from skyground.stream.geometry.calibration import Calibration
from skyground.stream.geometry.camera_info import info_topics, is_rectified, lens_from_message
from skyground.stream.geometry.lens import Lens
from skyground.stream.geometry.mounting import Mounting
from skyground.stream.result import Transform
from skyground.stream.sources.bags.images import decode_image
from skyground.stream.sources.bags.messages import deserialize, parse
from skyground.stream.sources.bags.storage import Stored
from skyground.stream.sources.decoding.pixels import TURNS, orient
from skyground.stream.sources.live.freezing import FreezeDetector
from skyground.stream.sources.live.newest import Newest
from skyground.stream.sources.ros_robot import StaticTf
from skyground.stream.sources.ros_subscription import Subscription
from skyground.stream.sources.source import Source

log = logging.getLogger(__name__)

_SETTLING_FRAMES = 60  # after which a missing half of the calibration is not merely late


class RosCamera(Source):
    """`given` is the user's calibration: frames are held back until the topics complete it.

    `frame_id` stands for the images' own, which some drivers leave empty or set to a frame that is not optical.
    """

    live = True

    def __init__(
        self, node: Node, tf: StaticTf, topic: str, stop: Event, rotate: int, frame_id: str, given: Calibration | None
    ) -> None:
        self._stop, self._turn, self._frame_id, self._given = stop, TURNS[rotate], frame_id, given
        self._newest: Newest[tuple[int, Stored]] = Newest(stop)  # with its Unix time of arrival
        self._taken = 0
        self._last_stamp_ns: int | None = None
        self._refusal = ""  # of the last image
        self._bits = 10
        self._infos: dict[str, Stored] = {}  # the newest of each topic
        self._tf = tf
        # A simulator's camera has no noise, so at rest it does repeat its picture.
        self._repeats = None if node.get_parameter("use_sim_time").value else FreezeDetector()

        self._images = Subscription(node, topic, (Image, CompressedImage), self._take_image)
        names = info_topics(self._images.name, raw=not self._images.name.endswith(("/compressed", "/zstd")))
        if node.resolve_topic_name("camera_info") != node.resolve_topic_name("camera_info", only_expand=True):
            names = ["camera_info"]  # the user has remapped it
        self._lenses = [Subscription(node, name, (CameraInfo,), self._take_info, latched=True) for name in names]

    @property
    def trouble(self) -> str:  # type: ignore[override]
        return self._refusal or self._images.trouble

    def __iter__(self) -> Iterator[Frame]:
        self._newest = Newest(self._stop)  # what the last one holds has waited while the labeler was loading
        for number, (received_ns, stored) in enumerate(self._newest):
            try:
                frame, self._refusal = self._frame(number + self._newest.drops, received_ns, stored), ""
            except (InputError, SettingsError) as error:
                self._refusal = f"{self._images.name}: {error}"
                continue
            self._taken += 1
            yield frame

    def _take_image(self, stored: Stored) -> None:
        self._newest.put((time.time_ns(), stored))

    def _take_info(self, stored: Stored) -> None:
        self._infos[stored.topic.name] = stored

    def _frame(self, index: int, received_ns: int, stored: Stored) -> Frame:
        picture = parse(stored)
        if picture.stamp_ns and picture.stamp_ns == self._last_stamp_ns:
            raise InputError("the same stamp comes again and again")
        self._last_stamp_ns = picture.stamp_ns
        bgr, transform = orient(self._eight_bits(decode_image(picture)), self._turn)
        frame_id = self._frame_id or picture.frame_id
        self.calibration, self.drops = self._calibration(frame_id, transform), index - self._taken
        frame = Frame(
            bgr=bgr,
            index=index,
            stamp_ns=picture.stamp_ns or stored.log_ns,  # some drivers leave it at zero
            clock="ros",
            name=f"{index:06d}",
            transform=transform,
            frame_id=frame_id,
            received_ns=received_ns,
            drops=self.drops,
        )
        frame = self.posed(frame)
        if self._repeats and self._repeats.is_repeat(frame, time.monotonic(), is_key=True, all_are_keys=True):
            raise InputError("it repeats one picture")
        return frame

    def _eight_bits(self, decoded: Decoded) -> Decoded:
        """Cameras put 10 or 12 bits at the bottom of 16. Only the brightest picture so far tells how many."""
        if decoded.bgr.dtype == np.uint8:
            return decoded
        bright = np.quantile(decoded.bgr[::8, ::8], 0.99)
        self._bits = next(bits for bits in (10, 12, 16) if bits >= self._bits and bright < 2**bits)
        return decoded._replace(bgr=np.minimum(decoded.bgr >> (self._bits - 8), 255).astype(np.uint8))

    def _calibration(self, frame_id: str, transform: Transform) -> Calibration:
        lens, tree = self._lens(), self._tf.tree(frame_id)
        try:
            mounting: Mounting | str = tree.mounting()
        except SettingsError as error:
            mounting = str(error)
        if self._given:
            if isinstance(lens, str) and not self._given.lens:
                raise SettingsError(f"the calibration has no lens, and {lens}")
            if self._given.mounting:  # the scan's frame hangs from the camera's, so a wrong TF would misplace it
                tree.check_optical(self._given.mounting, transform)
            elif isinstance(mounting, str):
                raise SettingsError(f"the calibration has no height_m, and {mounting}")
        elif self._taken == _SETTLING_FRAMES and (
            lacks := [half for half in (lens, mounting) if isinstance(half, str)]
        ):
            log.warning("There is no scan without `calibration`: %s", "; ".join(lacks))
        return Calibration(None if isinstance(lens, str) else lens, None if isinstance(mounting, str) else mounting)

    def _lens(self) -> Lens | str:
        """Or why there is none."""
        stored = next(filter(None, (self._infos.get(each.name) for each in self._lenses)), None)
        if not (message := stored and deserialize(stored)):
            return f"no CameraInfo comes on {' or '.join(each.name for each in self._lenses)}"
        try:
            return lens_from_message(message, is_rectified(self._images.name))
        except SettingsError as error:
            return str(error)
