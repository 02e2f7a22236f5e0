"""The model card's measures, in percent. Each takes a function that makes a labeler, and the data folder."""

import csv
import time
from itertools import islice, pairwise

import cv2
import numpy as np

from skyground.models.classes import GROUND, OBJECT, SOLID
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.labelsets.folders import labelled_pictures
from skyground.stream.sources.recorded import open_recorded
from skyground.tools.evaluation import metrics
from skyground.tools.evaluation.ranges import range_errors, score_ranges
from skyground.tools.evaluation.tables import read_numbers
from skyground.tools.evaluation.things import TrueBoxes, best_pairs, compare, score_things

STILLS = {"CamVid": "camvid", "Stanford": "stanford", "KITTI": "kitti", "Off-road": "off-road"}
ENTRY_CLIPS = ("clips/test/highway.mp4", "tracks/street/clip.mp4", "sequences/camvid-15hz/images")
SPEED_CLIP = "clips/test/highway.mp4"


def read_video(path, size=None, most=None, fps=None):
    with open_recorded(path, fps=fps) as source:
        frames = [frame.bgr for frame in islice(source, most)]
        return [cv2.resize(each, size, interpolation=cv2.INTER_AREA) if size else each for each in frames], source.rate


def read_masked(folder):
    """The pictures, and their labels as they are stored."""
    masks = sorted(folder.glob("labels/*.png"))
    pictures = [cv2.imread(str(folder / "images" / f"{path.stem}.jpg")) for path in masks]
    return pictures, [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in masks]


def play(labeler, frames, rate):
    labeler.reset()
    return (labeler.update(frame, round(1e9 * index / rate)) for index, frame in enumerate(frames))


def percent(flags):
    return 100 * float(np.mean(flags))


def stills(make, data):
    labeler, figures = make(), {}
    for name, folder in STILLS.items():
        pictures = labelled_pictures(data / "stills/test" / folder)
        classes, kinds = metrics.Confusion(), metrics.KindConfusion(labeler.kinds, pictures[0].legend)
        for picture in pictures:
            bgr, truth = picture.read()
            [result] = play(labeler, [bgr], 1)
            classes.add(result.labels, truth)
            kinds.add(result.kinds, picture.read_kinds(bgr))
        figures[name] = classes.figures(true_classes_only=True)["miou"]
        if labeler.kinds != CLASSES_AS_KINDS:
            figures[f"{name} kinds"] = kinds.miou
            figures |= {f"{name} {kind}": iou for kind, iou, share in kinds.rows() if share > 0.2}
    return figures


def sequence(make, data):
    (frames, truths), confusion = read_masked(data / "sequences/camvid-15hz"), metrics.Confusion()
    labels = [result.labels for result in play(make(), frames, 15)]
    for pair in zip(labels, truths, strict=True):
        confusion.add(*pair)
    steps = zip(pairwise(frames), pairwise(labels), strict=True)
    flickers = [metrics.flicker(new, old, metrics.source_map(frame, last)) for (last, frame), (old, new) in steps]
    figures = confusion.figures()
    return {"video miou": figures["miou"], "video object": figures["object_iou"], "flicker": np.mean(flickers)}


def movers(make, data):
    """Object IoU counts only within 20 pixels of the mover, since other objects are not labelled."""
    labeler, near, rows = make(), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (41, 41)), []
    for folder in sorted(data.glob("cutouts/*")):
        (frames, masks), counts, moving = read_masked(folder), np.zeros(4), []
        for index, (result, mask) in enumerate(zip(play(labeler, frames, 24), masks, strict=True)):
            found, under = result.labels == OBJECT, result.labels[mask > 0]
            spilt = (found & (cv2.dilate(mask, near) > mask)).sum()
            counts += (under == OBJECT).sum(), len(under) + spilt, (under < SOLID).sum(), len(under)
            if index >= 5 and hasattr(result, "moving"):
                moving.extend(result.moving[mask > 0] > 0.5)
        rows.append((100 * counts[0] / counts[1], 100 * counts[2] / counts[3], percent(moving or np.nan)))
    return dict(zip(("mover object", "mover missed", "moving found"), np.mean(rows, axis=0), strict=True))


def obstacles(make, data):
    """A stream sees each picture at the end of a slow zoom. An obstacle is found if a quarter of it is vertical."""
    labeler, found, road = make(), [], np.zeros(2)
    for bgr, truth in zip(*read_masked(data / "obstacles"), strict=True):
        size, scales = bgr.shape[1::-1], np.linspace(0.9, 1, 50)[0 if hasattr(labeler, "settings") else -1 :]
        zooms = (cv2.getRotationMatrix2D(np.divide(size, 2), 0, scale) for scale in scales)
        *_, last = play(labeler, (cv2.warpAffine(bgr, zoom, size, borderMode=cv2.BORDER_REFLECT) for zoom in zooms), 25)
        count, parts = cv2.connectedComponents(np.uint8(truth == OBJECT))
        for labels in (last.labels[parts == part] for part in range(1, count)):
            found.append((np.digitize(len(labels) / truth.size * 320 * 240, (4, 25, 100)), np.mean(labels >= SOLID)))
        road += (last.labels[truth == GROUND] != GROUND).sum(), (truth == GROUND).sum()
    sizes, shares = np.transpose(found)
    figures = {name: percent(shares[sizes == size] > 0.25) for size, name in enumerate(("tiny", "small", "large"), 1)}
    return figures | {"false road": 100 * road[0] / road[1]}


def entries(make, data):
    """Frames until half of a cut-out that is pasted on the road is no longer ground, at most 25."""
    labeler, delays = make(), []
    for clip in ENTRY_CLIPS:
        frames, rate = read_video(data / clip, (640, 360), 51, 15 if clip.endswith("images") else None)
        for number, folder in enumerate(sorted(data.glob("cutouts/*"))):
            (bgr, *_), (mask, *_) = read_masked(folder)
            left, top, width, height = cv2.boundingRect(mask)
            scale, box = 75 / (width * height) ** 0.5, np.s_[top : top + height, left : left + width]
            cutout = cv2.resize(np.dstack([bgr, mask])[box], None, fx=scale, fy=scale)
            layer = np.zeros((360, 640, 4), np.uint8)
            layer[340 - len(cutout) : 340, 270 : 270 + cutout.shape[1]] = cutout
            for entry in range(14 + number % 4, 26, 4):
                pasted = (np.where(layer[..., 3:], layer[..., :3], frame) for frame in frames[entry : entry + 25])
                results = islice(play(labeler, [*frames[:entry], *pasted], rate), entry, None)
                seen = (np.mean(result.labels[layer[..., 3] > 0] >= SOLID) > 0.5 for result in results)
                delays.append(next((delay for delay, is_seen in enumerate(seen) if is_seen), 25))
    return {"entry": max(delays)}


def read_tracks(folder):
    """The true boxes; and for each, its position as ahead + left * j, and its nearest range."""
    rows = list(csv.DictReader((folder / "boxes.csv").read_text().splitlines()))

    def numbers(*names):
        return np.array([[float(row[name]) for name in names] for row in rows])

    frames, ids, scored = numbers("frame", "id", "scored").astype(int).T
    truth = TrueBoxes(frames, ids, [row["kind"] for row in rows], numbers("left", "top", "right", "bottom"), scored > 0)
    return truth, numbers("ahead_m", "left_m") @ (1, 1j), numbers("range_m")[:, 0]


def things(make, data):
    folders = sorted(data.glob("tracks/*"))
    scores = [score_things(play(make(), *read_video(each / "clip.mp4")), read_tracks(each)[0]) for each in folders]
    return {name: np.mean([score[name] for score in scores]) for name in scores[0]}


def driving(make, data):
    """With no odometry given. No answer counts as wrong."""
    figures = {}
    for folder in (data / "tracks/crossing", data / "tracks/street"):
        (frames, rate), (truth, places, ranges) = read_video(folder / "clip.mp4"), read_tracks(folder)
        results, lag = list(play(make(calibration=folder / "calibration.toml"), frames, rate)), round(rate / 2)
        placed, paced, earlier = [], [], {}
        for index, result in enumerate(results):
            counted, rows, overlaps = compare(result, truth, index)
            matched = {rows[j]: result.things[counted[i]] for i, j in best_pairs(overlaps, 0.5)}
            earlier |= {(truth.ids[row], index + lag): places[row] for row in rows}
            for row in rows[ranges[rows] < 20]:
                position, velocity = (getattr(matched.get(row), name, None) for name in ("position", "velocity"))
                placed.append(bool(position) and abs(np.hypot(*position) - ranges[row]) < 0.15 * ranges[row])
                if (truth.ids[row], index) in earlier:
                    true = (places[row] - earlier[truth.ids[row], index]) * rate / lag
                    paced.append(bool(velocity) and abs(complex(*velocity) - true) < 1 + 0.2 * abs(true))
        poses = np.loadtxt(folder / "odometry.txt")
        path, headings = poses[:, 1:3] @ (1, 1j), np.exp(2j * np.arctan2(poses[:, 6], poses[:, 7]))
        speeds = abs(np.diff(path))[lag - 1 : len(results) - 1] * rate
        errors = abs([result.ego.speed if result.ego else np.nan for result in results[lag:]] - speeds)
        found = {"position": placed, "velocity": paced, "speed": errors < 0.3 + 0.1 * speeds}
        figures |= {f"{folder.name} {name}": percent(flags) for name, flags in found.items()}

    # The last drive goes down a clear lane, past parked cars.
    near = np.flatnonzero((np.array(truth.kinds) == "vehicle") & (ranges < 15))
    ahead, left = np.mgrid[-2.4:2.41:0.05, -2.4:2.41:0.05]
    disc, kept = (ahead + 1j * left)[np.hypot(ahead, left) <= 2.4], []
    for row in {truth.ids[row]: row for row in near}.values():
        last = truth.frames[row]
        for index in range(last + 1, min(last + lag + 1, len(results))):
            points = (path[last] + headings[last] * places[row] - path[index]) / headings[index] + disc
            kept.append(100 in results[index].map.at(points.real, points.imag))
    lane = np.mgrid[0:10:0.1, -0.5:0.51:0.1]
    free = [not result.map.at(*lane).any() for result in results[round(1.5 * rate) :]]
    return figures | {"lane": percent(free), "kept": percent(kept)}


def ranges(make, data):
    """Also the time to contact with the car ahead in `queue`, and false motion among the parked cars of `street`."""
    runs, parts = {}, []
    for folder in sorted(data.glob("ranges/*")):
        labeler, truths = make(calibration=folder / "calibration.toml"), read_numbers(folder / "ranges.csv")
        runs[folder.name] = list(play(labeler, read_video(folder / "images")[0], 10)), truths
        parts.append(range_errors(*runs[folder.name], labeler.calibration))
    (results, truths), right = runs["queue"], []
    ahead = np.median(truths[:, 34:38], axis=1)
    for index, result in enumerate(results[10:], 10):
        around = np.arange(index - 5, min(index + 6, len(ahead)))
        true = ahead[index] / -np.polyfit(around / 10, ahead[around], 1)[0]
        car = next((thing for thing in result.things if thing.box[0] < result.width / 2 < thing.box[2]), None)
        right.append(abs(((car and car.time_to_contact) or 0) / true - 1) < 0.3)
    moving = np.concatenate([result.moving[result.labels == OBJECT] > 0.5 for result in runs["street"][0][5:]])
    errors, phantoms = map(np.concatenate, zip(*parts, strict=True))
    return score_ranges(errors, phantoms) | {"contact": percent(right), "moving false": percent(moving)}


def speed(make, data):
    """Milliseconds a frame at 640x360, of CPU for the mean and of the clock for the p99. The better of two runs."""
    (frames, rate), runs = read_video(data / SPEED_CLIP, (640, 360), 200), []
    for _ in range(2):
        results = (getattr(result, "labels", None) for result in play(make(), frames, rate))
        cpu, wall = 1e3 * np.diff([(time.process_time(), time.perf_counter()) for _ in results][10:], axis=0).T
        runs.append((cpu.mean(), np.percentile(wall, 99)))
    mean, p99 = np.min(runs, axis=0)
    return {"mean ms": mean, "p99 ms": p99, "core": mean * rate / 10}
