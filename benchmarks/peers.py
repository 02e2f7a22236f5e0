"""What one would run instead, on one thread, behind the part of Labeler's interface that the measures use."""

from functools import cached_property
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime

from skyground.models.boxes import ious
from skyground.models.encoder import softmax
from skyground.models.kinds import SHIPPED_KINDS
from skyground.stream.geometry.thing import Thing
from skyground.tools.evaluation.things import best_pairs

CITYSCAPES = ["road", "pavement", *["building"] * 2, "fence", *["pole"] * 3, "vegetation", "grass", "sky"]
CITYSCAPES += ["person"] * 2 + ["vehicle"] * 6
COCO_PERSON, COCO_VEHICLES = 0, (1, 2, 3, 5, 6, 7)


class Net:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(path, options)

    def run(self, picture):
        """From HxWx3 to CxHxW."""
        planes = np.ascontiguousarray(picture.transpose(2, 0, 1)[None], np.float32)
        return self._session.run(None, {self._session.get_inputs()[0].name: planes})[0][0]

    def reset(self):
        pass


class Segmentation:
    def __init__(self, posteriors, size):
        self._posteriors, self._size = posteriors, size

    @cached_property
    def labels(self):
        return self._likeliest([SHIPPED_KINDS[kind] for kind in CITYSCAPES])

    @cached_property
    def kinds(self):
        return self._likeliest([list(SHIPPED_KINDS).index(kind) for kind in CITYSCAPES])

    def _likeliest(self, ids):
        """The channels that share an id are added, and then enlarged."""
        labels, most = np.zeros((2, *self._size[::-1]), np.uint8)
        for label in set(ids):
            plane = cv2.convertScaleAbs(self._posteriors[np.equal(ids, label)].sum(axis=0), alpha=255)
            plane = cv2.resize(plane, self._size)
            labels[plane > most], most = label, np.maximum(most, plane)
        return labels


class DeepLab(Net):
    """Google Coral's slim DeepLab for Cityscapes. It sees 513x513 pixels' worth, with sides of 16n + 1."""

    kinds = SHIPPED_KINDS

    def update(self, bgr, stamp_ns):
        height, width = bgr.shape[:2]
        size = [16 * round(32 * side / (width * height) ** 0.5) + 1 for side in (width, height)]
        rgb = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)[..., ::-1]
        return Segmentation(softmax(self.run(rgb / np.float32(128) - 1).clip(min=-30)), (width, height))


class FastestDet(Net):
    """dog-qiuqiu's detector. A box takes the id of the track that it overlaps most. Tracks wait a second."""

    def __init__(self, path):
        super().__init__(path)
        self._ids, self._tracks = count(), {}

    def reset(self):
        self._tracks = {}  # by id: the last box, its speed, and its time

    def update(self, bgr, stamp_ns):
        now, (boxes, kinds) = stamp_ns / 1e9, self._detect(bgr)
        tracks = self._tracks = {key: track for key, track in self._tracks.items() if now - track[2] < 1}
        expected = np.reshape([box + speed * (now - then) for box, speed, then in tracks.values()], (-1, 4))
        matches = {row: list(tracks)[column] for row, column in best_pairs(ious(boxes, expected), 0.2)}
        things = []
        for row, (box, kind) in enumerate(zip(boxes, kinds, strict=True)):
            key, speed = matches[row] if row in matches else next(self._ids), np.zeros(4)
            if row in matches:
                last, speed, then = tracks[key]
                shift = (box - last)[[0, 1, 0, 1]] / 2 + (box - last)[[2, 3, 2, 3]] / 2
                speed = 0.7 * speed + 0.3 * shift / (now - then)
            tracks[key] = box, speed, now
            things.append(Thing(key, kind, 1, np.nan, tuple(box)))
        return SimpleNamespace(things=things, height=len(bgr))

    def _detect(self, bgr):
        cells = self.run(cv2.resize(bgr, (352, 352), interpolation=cv2.INTER_AREA) / np.float32(255))
        classes, scores = cells[5:].argmax(axis=0), cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4
        rows, columns = np.nonzero((scores > 0.65) & np.isin(classes, (COCO_PERSON, *COCO_VEHICLES)))
        found, vehicles, size = cells[:, rows, columns].T, classes[rows, columns] != COCO_PERSON, bgr.shape[1::-1]
        centres = (np.column_stack([columns, rows]) + np.tanh(found[:, 1:3])) / len(scores) * size
        sides = size / (1 + np.exp(-found[:, 3:5]))
        sized = np.hstack([centres - sides / 2, sides])
        kept = list(cv2.dnn.NMSBoxesBatched(sized, scores[rows, columns], vehicles.astype(np.int32), 0, 0.45))
        boxes = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, size * 2)
        return boxes[kept], np.where(vehicles, "vehicle", "person")[kept].tolist()
