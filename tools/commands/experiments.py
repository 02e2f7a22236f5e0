"""`skyground experiments`: the first paper's tables and plots, on your data."""

from pathlib import Path
from typing import Annotated

import typer

from skyground.errors import InputError, OutputError
from skyground.models.bundle import open_model
from skyground.models.encoder import Encoder
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sinks.sink import protect_source
from skyground.tools import options
from skyground.tools.evaluation.experiments import motion, sequence, stills
from skyground.tools.evaluation.experiments.report import Report
from skyground.tools.training.trees.clips import find_clips

# Some fifty models are fitted, so each gets fewer trees and rows than the shipped one.
_SMALLER = {"boosting_rounds": 40, "learning_rate": 0.25, "rows_per_picture": 100, "clip_frames": 24}


def command(
    folders: Annotated[list[Path], typer.Argument(help="Labelled folders of pictures, for training.")],
    clips: Annotated[list[Path], typer.Option(help="Unlabelled footage, or a folder of videos. May be repeated.")],
    video: Annotated[Path, typer.Option(help="A labelled folder of consecutive frames, for scoring.")],
    fps: Annotated[float, typer.Option(min=1.01, help="That video's frame rate.")],
    out: Annotated[Path, typer.Option(help="The folder for the report and its plots.")],
    config: options.Config = None,
    threads: options.Threads = 1,
    overwrite: options.Overwrite = False,
) -> None:
    """Repeat the published method's experiments, and write them up as Markdown with plots."""
    labelled = (folder / part for folder in (*folders, video) for part in ("", "images", "labels"))
    for read in (*labelled, *clips):
        protect_source(read, out)
    paper, default = open_model("paper", None), open_model("default", None)
    settings = paper.settings.changed({"training": _SMALLER}).configured(config)
    with reserve_folder(out) as folder:
        if any(folder.iterdir()) and not overwrite:
            raise OutputError(f"{out} is not empty; pass --overwrite to replace the report in it")
        if len(footage := find_clips(clips)) < 2:
            raise InputError("cross-validation by clip needs at least two clips")
        report, labelled_video = Report(folder), sequence.LabelledVideo(video, fps)
        pictures = stills.sample_stills(folders, settings)
        sampled = motion.sample_clips(footage, settings, Encoder(threads=threads))
        report.section(
            "Experiments",
            "Written by `skyground experiments`. Table and figure numbers are those of Raza, Grundmann and Essa, "
            "*Geometric Context from Videos*. Figures are in percent. Main and Sub-vertical are class means, as in the "
            "paper, and Object is that class's accuracy.",
            f"Models fitted here have the `paper` preset's features, {settings.training.boosting_rounds} boosting "
            f"rounds and {settings.training.rows_per_picture} regions a picture. The labelled video is `{video.name}`, "
            f"{len(labelled_video.frames)} frames at {fps:g} Hz. If its drive also gave training pictures, as "
            "CamVid's does, that flatters accuracy in every row alike.",
        )
        stills.class_shares(report, pictures)
        rows = stills.cross_validate(report, pictures, settings, threads)
        sequence.window_lengths(report, {"paper": paper, "default": default}, labelled_video)
        sequence.stage_by_stage(report, default, labelled_video)
        motion.feature_groups(report, sampled, settings, threads)
        motion.self_training_rounds(report, rows, sampled, labelled_video, settings, threads)
