"""Measures the presets and their peers, and writes the tables and the plot of the README and the manual.

In a page, a table stands between `<!-- NAME -->` and `<!-- end -->`. data.toml describes the data folder.
"""

import json
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import interfaces
import measures
import numpy as np
import peers
import teaching
import typer
from matplotlib.figure import Figure

from skyground import Labeler, import_model
from skyground.models.kinds import SHIPPED_KINDS
from skyground.stream.frame import Frame
from skyground.tools.evaluation.timing import time_stages

ROOT = Path(__file__).parents[1]
PRESETS = ("accurate", "default", "fast")
SEGMENTERS = (*PRESETS, "paper", "DeepLab")
SUBJECTS = {
    "stills": SEGMENTERS,
    "sequence": (*SEGMENTERS, "Imported"),
    "movers": SEGMENTERS,
    "obstacles": (*PRESETS, "DeepLab"),
    "entries": PRESETS,
    "things": (*PRESETS, "FastestDet"),
    "driving": PRESETS,
    "ranges": PRESETS,
    "speed": (*SEGMENTERS, "FastestDet", "Imported"),
    "propagation": ("default", "paper"),
    "adapting": ("default",),
}
IMPORTED_SIZES = {"sequence": (593, 449), "speed": (689, 385)}  # those at which DeepLab sees the same frames
# For each table: its columns' subjects, and each row's title and format.
TABLES = {
    "headline": (
        (*PRESETS, "DeepLab and FastestDet"),
        {
            "mIoU on CamVid's pictures": "{CamVid:.1f}",
            "mIoU on KITTI's, an unseen camera": "{KITTI:.1f}",
            "mIoU on video": "{video miou:.1f}",
            "Pixels of moving things that are missed": "{mover missed:.1f}",
            "Small obstacles found": "{small:.0f}",
            "People and vehicles tracked: IDF1": "{IDF1:.0f}",
            "CPU milliseconds a frame": "{mean ms:.0f}",
        },
    ),
    "stills": (
        SEGMENTERS,
        {f"Classes, {name}": f"{{{name}:.1f}}" for name in measures.STILLS}
        | {f"Kinds, {name}": f"{{{name} kinds:.1f}}" for name in measures.STILLS},
    ),
    "video": (
        (*PRESETS, "paper", "DeepLab and FastestDet"),
        {
            "Things: recall, precision, IDF1": "{recall:.0f}, {precision:.0f}, {IDF1:.1f}",
            "CamVid video: mIoU, object IoU": "{video miou:.1f}, {video object:.1f}",
            "Flicker": "{flicker:.2f}",
            "Movers: object IoU, missed": "{mover object:.1f}, {mover missed:.1f}",
            "Motion: found, false": "{moving found:.0f}, {moving false:.1f}",
            "Entry: most frames": "{entry:.0f}",
            "Obstacles found: tiny, small, large": "{tiny:.0f}, {small:.0f}, {large:.0f}",
            "Clear road not called ground": "{false road:.2f}",
        },
    ),
    "metres": (
        PRESETS,
        {
            "Ranges: median error": "{median error:.1f}",
            "Ranges over a quarter too far, and too near": "{too far:.1f}, {too near:.1f}",
            "Bearings clear to 20 m that are called blocked within 15": "{phantom:.1f}",
            "Things with a range right to 15%": "{crossing position:.0f}, {street position:.0f}",
            "Things with a velocity right to 1 m/s plus 20%": "{crossing velocity:.0f}, {street velocity:.0f}",
            "Frames with the camera's speed right to 0.3 m/s plus 10%": "{crossing speed:.0f}, {street speed:.0f}",
            "Frames in which a clear lane is free on the map for 10 m": "{lane:.0f}",
            "Passed cars that stay on the map for half a second": "{kept:.0f}",
            "Frames with the time to contact with the car ahead right to 30%": "{contact:.0f}",
        },
    ),
    "imported": (
        ("DeepLab", "Imported"),
        {
            "mIoU, object IoU": "{video miou:.1f}, {video object:.1f}",
            "Flicker": "{flicker:.2f}",
            "CPU milliseconds a frame": "{mean ms:.0f}",
        },
    ),
    "propagation": (
        SUBJECTS["propagation"],
        {
            "CamVid, 101 frames: mIoU, object IoU": "{spread miou:.1f}, {spread object:.1f}",
            "Eight DAVIS 2016 cut-outs, four of them used for tuning: mean J": "{spread j:.1f}",
        },
    ),
    "adapting": (
        SUBJECTS["adapting"],
        {
            f"{title}: sign, kerb; mIoU": "{N sign:.0f}, {N kerb:.0f}; {N miou:.1f}".replace("N", name)
            for name, title in (("before", "Before"), ("all", "All kinds painted"), ("two", "Only those two painted"))
        },
    ),
    "speed": (
        (*SEGMENTERS, "FastestDet"),
        {"Mean ms a frame": "{mean ms:.1f}", "p99 ms": "{p99 ms:.0f}", "Share of a core": "{core:.0f}%"},
    ),
}


def markdown(headings, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (headings, ["---"] * len(headings), *rows))


def cell(form, figures):
    try:
        return form.format_map(figures)
    except KeyError:  # it was not measured for this subject
        return ""


def tables(kept):
    figures = {name: dict(kept.get(name, {})) for name in SUBJECTS["speed"]}
    pair = figures["DeepLab and FastestDet"] = figures["DeepLab"] | figures["FastestDet"]
    pair["mean ms"] = sum(figures[name].get("mean ms", np.nan) for name in ("DeepLab", "FastestDet"))
    for name, (subjects, rows) in TABLES.items():
        titles = [f"`{subject}`" if subject.islower() else subject for subject in subjects]
        cells = ([title, *(cell(form, figures[subject]) for subject in subjects)] for title, form in rows.items())
        yield name, markdown(["", *titles], cells)
    kinds = [kind for kind in SHIPPED_KINDS if kind != "other"]
    rows = (
        [f"{name}, {title}", *(cell(f"{{{name} {kind}:.0f}}", figures[subject]) for kind in kinds)]
        for name in measures.STILLS
        for subject, title in (("default", "`default`"), ("DeepLab", "DeepLab"))
    )
    yield "kinds", markdown(["", *kinds], rows)
    yield from kept.get("tables", {}).items()


def draw(kept, path):
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="CPU ms a frame, one thread", ylabel="mIoU on video, %", xscale="log")
    for name in (name for name in SEGMENTERS if {"mean ms", "video miou"} <= set(kept.get(name, ()))):
        point = kept[name]["mean ms"], kept[name]["video miou"]
        axes.plot(*point, "o", color="tab:blue" if name.islower() else "grey")
        axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center")
    axes.set_xticks((5, 10, 20, 50, 100), ("5", "10", "20", "50", "100"))
    axes.minorticks_off()
    axes.margins(0.16)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def imported(net, size):
    with TemporaryDirectory() as out:
        return Labeler(model=import_model(net, out, kinds="cityscapes", mean=128 / 255, std=128 / 255, size=size))


def stages(data):
    (frames, rate), labeler = measures.read_video(data / measures.SPEED_CLIP, (640, 360)), Labeler()
    labeler.warm_up()
    timed = (
        Frame(bgr=bgr, index=index, stamp_ns=round(1e9 * index / rate), clock="media", name="")
        for index, bgr in enumerate(frames)
    )
    return time_stages(labeler, timed).report()


def main(
    data: Path,
    deeplab: Path | None = None,
    fastestdet: Path | None = None,
    measure: list[str] | None = None,
    subject: list[str] | None = None,
    figures: Path = ROOT / "benchmarks/figures.json",
) -> None:
    """--measure and --subject choose what is measured again. The rest comes from --figures, which keeps them all."""
    cv2.setNumThreads(1)
    makers = {name: partial(Labeler, name) for name in (*PRESETS, "paper")}
    makers |= {"DeepLab": partial(peers.DeepLab, deeplab)} if deeplab else {}
    makers |= {"FastestDet": partial(peers.FastestDet, fastestdet)} if fastestdet else {}
    whole = {"stages": partial(stages, data), "interfaces": partial(interfaces.shares, data / interfaces.CLIP)}

    def keep(name, found):
        kept = json.loads(figures.read_text()) if figures.exists() else {}
        kept[name] = kept.get(name, {}) | found
        figures.write_text(json.dumps(kept, indent=1, sort_keys=True) + "\n")
        print(name, found, flush=True)

    for name in measure or [*SUBJECTS, *whole]:
        if name in whole:
            keep("tables", {name: whole[name]()})
        makers |= {"Imported": partial(imported, deeplab, IMPORTED_SIZES.get(name))} if deeplab else {}
        for each in (each for each in SUBJECTS.get(name, ()) if each in makers and each in (subject or makers)):
            found = (
                getattr(teaching, name)(each, data)
                if name in vars(teaching)
                else getattr(measures, name)(makers[each], data)
            )
            keep(each, {key: round(float(value), 3) for key, value in found.items() if np.isfinite(value)})
    kept = json.loads(figures.read_text())
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text()
        for name, table in tables(kept):
            text = re.sub(f"(<!-- {name} -->).*?(<!-- end -->)", f"\\1\n{table}\n\\2", text, flags=re.DOTALL)
        page.write_text(text)
    draw(kept, ROOT / "docs/images/presets.png")


if __name__ == "__main__":
    typer.run(main)
