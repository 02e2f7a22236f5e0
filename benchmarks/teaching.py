"""The measures of propagation and of adapting, in percent. Each takes a preset's name, and the data folder."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measures import play

import skyground
from skyground.models.labelsets.folders import labelled_pictures
from skyground.tools.evaluation.metrics import Confusion

ROAD, PAVEMENT, SIGN, KERB = 3, 4, 6, 11  # in CamVid's kinds.txt, which has no kerb


def between_keys(preset, folder):
    """The propagated and the true mask of each frame, given only the first and the last."""
    paths = sorted(folder.glob("labels/*.png"))
    with TemporaryDirectory() as keys, TemporaryDirectory() as out:
        for path in (paths[0], paths[-1]):
            shutil.copy(path, keys)
        skyground.propagate(folder / "images", keys, masks=out, preset=preset)
        pairs = ((Path(out, path.name), path) for path in paths[1:-1])
        return [[cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in pair] for pair in pairs]


def propagation(preset, data):
    confusion = Confusion()
    for pair in between_keys(preset, data / "sequences/camvid-15hz"):
        confusion.add(*pair)
    overlaps = [
        np.mean([((ours == 1) & (true == 1)).sum() / max(((ours == 1) | (true == 1)).sum(), 1) for ours, true in pairs])
        for pairs in (between_keys(preset, folder) for folder in sorted(data.glob("cutouts/*")))
    ]
    figures = confusion.figures()
    return {"spread miou": figures["miou"], "spread object": figures["object_iou"], "spread j": 100 * np.mean(overlaps)}


def with_kerbs(picture):
    bgr, labels = picture.read()
    ids = picture.read_kinds(bgr).copy()
    ids[(ids == PAVEMENT) & (cv2.dilate(np.uint8(ids == ROAD), np.ones((11, 11), np.uint8)) > 0)] = KERB
    return bgr, labels, ids


def adapting(preset, data):
    """Signs and kerbs are learnt from 20 of CamVid's training pictures, and scored on 25 of its test pictures."""
    taught, scored = (labelled_pictures(data / "stills" / part / "camvid") for part in ("train", "test"))
    legend = (data / "stills/train/camvid/kinds.txt").read_text().replace(f"{SIGN} pole", f"{SIGN} sign")
    figures = {}
    for name in ("before", "all", "two"):
        with TemporaryDirectory() as scratch:
            folder, model = Path(scratch, "pictures"), None
            if name != "before":
                for part in ("images", "kinds"):
                    (folder / part).mkdir(parents=True)
                (folder / "kinds.txt").write_text(f"{legend.strip()}\n{KERB} kerb\n")
                for number, (bgr, _, ids) in enumerate(map(with_kerbs, taught[::18][:20])):
                    painted = np.where(np.isin(ids, (SIGN, KERB)) | (name == "all"), ids, np.uint8(255))
                    cv2.imwrite(str(folder / f"images/{number}.png"), bgr)
                    cv2.imwrite(str(folder / f"kinds/{number}.png"), painted)
                model = Path(scratch, "model")
                skyground.adapt(folder, model, new_kind=["sign=solid", "kerb=ground"], preset=preset)
            labeler = skyground.Labeler(preset, model=model)
        confusion, counts = Confusion(), np.zeros((2, 2))
        for bgr, labels, ids in map(with_kerbs, scored[::9][:25]):
            [result] = play(labeler, [bgr], 1)
            confusion.add(result.labels, labels)
            for row, (kind, number) in enumerate((("sign", SIGN), ("kerb", KERB))):
                found = np.isin(result.kinds, np.flatnonzero(np.equal(result.kind_names, kind))) & (ids != 255)
                counts[row] += (found & (ids == number)).sum(), (found | (ids == number)).sum()
        sign, kerb = 100 * counts[:, 0] / counts[:, 1]
        figures |= {f"{name} sign": sign, f"{name} kerb": kerb, f"{name} miou": confusion.figures()["miou"]}
    return figures
