"""train, evaluate, adapt, experiments and bench, from the command line."""

import re
import shutil

import cv2
import numpy as np
import pytest

from skyground.models.bundle import load_bundle, open_model, save_bundle
from skyground.stream.sinks.reservation import reserve_folder
from skyground.stream.sources.rendered import RenderedDrive


def succeeded(process):
    assert process.returncode == 0, process.stderr
    return process.stdout


def figure(text, name, column=1):
    [row] = [line for line in text.splitlines() if re.match(rf"\| {name} +\|", line)]
    return float(row.split("|")[1 + column])


def test_a_trained_bundle_labels_pictures_it_has_not_seen(cli, data, tmp_path):
    arguments = [
        "train",
        data / "stills",
        "--clips",
        data / "clips",
        "--config",
        data / "small.toml",
        "--preset",
        "paper",
    ]
    assert "Self-training round 1" in cli(*arguments, "--out", tmp_path / "mine").stderr
    report = succeeded(cli("evaluate", data / "video", "--fps", 10, "--model", tmp_path / "mine"))
    assert figure(report, "miou") > 85
    assert figure(report, "flicker") < 2
    again = cli(*arguments, "--out", tmp_path / "mine")
    assert (again.returncode, again.stderr.count("\n"), "--overwrite" in again.stderr) == (1, 1, True)


def write_net(path, side):
    """A net of seven "classes", each a random mix of the colours."""
    onnx = pytest.importorskip("onnx")
    taps = onnx.numpy_helper.from_array(np.random.default_rng(0).normal(0, 3, (7, 3, 1, 1)).astype(np.float32), "taps")
    picture = onnx.helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, [1, 3, side, side])
    scores = onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, None)
    node = onnx.helper.make_node("Conv", ["picture", "taps"], ["scores"])
    graph = onnx.helper.make_graph([node], "mine", [picture], [scores], [taps])
    onnx.save(onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


@pytest.mark.parametrize("side", [None, 80], ids=["any size", "fixed size"])
def test_a_users_own_net_becomes_the_encoder(cli, data, tmp_path, side):
    net = write_net(tmp_path / "net.onnx", side)
    options = ["--encoder", net, "--clips", data / "clips", "--config", data / "small.toml"]
    succeeded(cli("train", data / "stills", "--out", tmp_path / "mine", *options))
    net.unlink()
    assert figure(succeeded(cli("evaluate", data / "video", "--fps", 10, "--model", tmp_path / "mine")), "miou") > 85


@pytest.mark.parametrize("own", [False, True], ids=["the folder's kinds", "and the net's"])
def test_a_trained_net_keeps_kinds(cli, data, tmp_path, own):
    folder = shutil.copytree(data / "stills", tmp_path / "stills")
    (folder / "labels").rename(folder / "kinds")
    (folder / "kinds.txt").write_text("0 sky\n1 yard ground\n2 barn solid\n3 hedge porous\n4 cow object\n5 fence")
    (tmp_path / "net.txt").write_text("0 sky\n1 yard ground\n2 barn solid\n3 hedge porous\n4 person\n5 road\n6 road")
    options = ["--encoder", write_net(tmp_path / "net.onnx", None), "--config", data / "small.toml"]
    options += ["--encoder-kinds", tmp_path / "net.txt", "--encoder-size", "161x113"] * own
    succeeded(cli("train", folder, "--out", tmp_path / "mine", *options))
    assert load_bundle(tmp_path / "mine").encoder.size == ((161, 113) if own else None)
    assert list(load_bundle(tmp_path / "mine").kinds) == [
        "sky",
        "yard",
        "barn",
        "hedge",
        *["person", "road"] * own,
        "cow",
    ]
    assert figure(succeeded(cli("evaluate", folder, "--model", tmp_path / "mine")), "kind miou") > 80


def test_a_file_that_is_no_net_is_refused(cli, data, tmp_path):
    refused = cli("train", data / "stills", "--out", tmp_path / "mine", "--encoder", data / "small.toml")
    assert (refused.returncode, refused.stderr.count("\n"), "as an ONNX model" in refused.stderr) == (1, 1, True)
    assert not (tmp_path / "mine").exists()


def test_adapting_to_a_folder_helps_on_pictures_it_has_not_seen(cli, data, tmp_path, write_folder):
    folder = write_folder(tmp_path / "camera", range(8))
    options = ["--clips", data / "clips" / "300.mp4", "--config", data / "small.toml"]
    report = succeeded(cli("adapt", folder, "--out", tmp_path / "mine", *options))
    assert figure(report, "mIoU", 2) > figure(report, "mIoU", 1)
    assert "no better" not in report
    before, after = (
        figure(succeeded(cli("evaluate", data / "unseen", *model)), "miou")
        for model in ([], ["--model", tmp_path / "mine"])
    )
    assert after > before + 10


def test_adapting_to_a_clip_says_when_it_is_no_better(cli, data, tmp_path):
    (tmp_path / "keys").mkdir()
    for name in ("0.png", "7.png"):
        shutil.copy(data / "video" / "labels" / name, tmp_path / "keys")
    (tmp_path / "idle.toml").write_text("adapting.learning_rate = 1e-9")
    options = ["--keys", tmp_path / "keys", "--preset", "paper", "--config", tmp_path / "idle.toml"]
    report = succeeded(cli("adapt", data / "video" / "images", "--out", tmp_path / "mine", *options))
    assert "model-labelled" in report
    assert "no better" in report
    assert load_bundle(tmp_path / "mine").encoder is None


def test_experiments_write_every_table_and_plot(cli, data, tmp_path, tmp_path_factory):
    pytest.importorskip("matplotlib")
    clips = []
    for seed in range(2):  # the encoder labels these, so they must look like streets
        folder = tmp_path_factory.mktemp("street")
        for frame in RenderedDrive(160, 120, count=20, seed=seed):
            cv2.imwrite(str(folder / f"{frame.name}.png"), frame.bgr)
        clips += ["--clips", folder]
    inputs = [*clips, "--video", data / "video", "--fps", 10, "--config", data / "small.toml"]
    succeeded(cli("experiments", data / "stills", "--out", tmp_path, *inputs))
    report = (tmp_path / "README.md").read_text()
    for name in (
        "Tables 1 and 2",
        "Table 4",
        "Table 5",
        "Table 6a",
        "Table 6b",
        "Figure 8a",
        "Figure 8b",
        "carried by flow",
    ):
        assert name in report
    assert figure(report, "sky") > 90
    assert [(tmp_path / plot).is_file() for plot in re.findall(r"\((\w+\.png)\)", report)] == [True, True]


def test_experiments_that_cannot_finish_leave_the_old_report(cli, data, tmp_path):
    (tmp_path / "README.md").write_text("old")
    (tmp_path / "few.toml").write_text("picture.pixels = 12288\ntraining.clip_frames = 12")
    inputs = ["--clips", data / "clips", "--video", data / "video", "--fps", 10, "--config", tmp_path / "few.toml"]
    process = cli("experiments", data / "stills", "--out", tmp_path, "--overwrite", *inputs)
    assert (process.returncode, (tmp_path / "README.md").read_text()) == (1, "old")
    assert "two clips with runs of 8 frames" in process.stderr


def test_bench_reports_the_stages_in_their_order(cli):
    report = succeeded(cli("bench", "--frames", 20, "--size", 160, 120))
    stages = ["picture", "flow", "key frames", "segmenter", "features", "trees", "window", "things", "motion", "scan"]
    assert re.findall(r"^\| ([a-z ]+?) +\|", report, re.MULTILINE)[:-1] == ["source", *stages, "labels", "message"]
    assert "20 frames of 160x120" in report


def test_adapting_asks_for_the_class_of_a_new_name(cli, data, tmp_path):
    shutil.copy(data / "video" / "labels" / "0.png", tmp_path)
    (tmp_path / "label_names.txt").write_text("_background_\nroad\ncar\nbush\ndog\n")
    refused = cli("adapt", data / "video" / "images", "--keys", tmp_path, "--out", tmp_path / "mine")
    assert (refused.returncode, "--new-kind 'car=CLASS'" in refused.stderr) == (1, True)


def test_adapt_keeps_the_model_that_it_starts_from(cli, data, tmp_path):
    save_bundle(open_model("paper", None), tmp_path / "mine")
    start = "adapt", data / "unseen", "--model", "mine", "--overwrite", "--out"
    assert "replace the source" in cli(*start, "new/../mine", cwd=tmp_path).stderr
    with reserve_folder(tmp_path / "other"):
        assert "in use by another run" in cli(*start, "other", cwd=tmp_path).stderr
