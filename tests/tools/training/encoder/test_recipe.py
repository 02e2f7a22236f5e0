from dataclasses import replace

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from skyground.errors import ModelError, OutputError  # noqa: E402
from skyground.models.boxes import decode, ious  # noqa: E402
from skyground.models.classes import OBJECT  # noqa: E402
from skyground.models.encoder import Encoder, EncoderSpec  # noqa: E402
from skyground.models.kinds import SHIPPED_KINDS  # noqa: E402
from skyground.tools.commands.train_encoder import command  # noqa: E402
from skyground.tools.training.encoder import fitting  # noqa: E402
from skyground.tools.training.encoder.batches import repeat_factor_pool  # noqa: E402
from skyground.tools.training.encoder.export import STAGES, export  # noqa: E402
from skyground.tools.training.encoder.fitting import Fitting, Plan, SurfaceFitting, has_bfloat16  # noqa: E402
from skyground.tools.training.encoder.hints import HINTS, Hint, Region  # noqa: E402
from skyground.tools.training.encoder.network import ROAD  # noqa: E402
from skyground.tools.training.encoder.optimiser import Optimiser  # noqa: E402
from skyground.tools.training.encoder.pasting import Cutout  # noqa: E402
from skyground.tools.training.encoder.recipe import Recipe, train_encoder  # noqa: E402
from skyground.tools.training.encoder.targets import ANY, DOUBTFUL, SETS_BY_LABEL, Example, kind_set  # noqa: E402
from skyground.tools.training.encoder.teachers import COCO_GROUPS, Teachers  # noqa: E402
from skyground.tools.training.encoder.things import label_things  # noqa: E402

WIDTH = 64


@pytest.fixture
def tiny(tmp_path):
    """A plan for a random two-block net, saved with DINOv2's names."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14)}
    shapes = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 26, WIDTH)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (WIDTH, WIDTH)
        layers |= {f"{block}.mlp.fc1": (4 * WIDTH, WIDTH), f"{block}.mlp.fc2": (WIDTH, 4 * WIDTH)}
        layers |= {f"{block}.norm{half}": (WIDTH,) for half in (1, 2)}
        shapes |= {f"{block}.layer_scale{half}.lambda1": (WIDTH,) for half in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {name: torch.randn(shape) / np.prod(shape[1:]) ** 0.5 for name, shape in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")
    return Plan(
        str(tmp_path),
        2,
        batches=2,
        steps=2,
        box_weight=0.5,
        tokens=(12,),
        pictures=4,
        position_grid=4,
        decoder_width=16,
    )


@pytest.fixture
def colour_teachers(monkeypatch):
    """The detector boxes whatever is magenta as a person, and the masker cuts that colour out."""

    def magenta(bgr):
        return (bgr[..., 0] > 150) & (bgr[..., 1] < 90)

    def detect(self, bgr):
        left, top, width, height = cv2.boundingRect(magenta(bgr).astype(np.uint8))
        return np.float32([[left, top, left + width, top + height]]), np.eye(1, len(COCO_GROUPS), dtype=np.float32)

    monkeypatch.setattr(Teachers, "detect", detect)
    monkeypatch.setattr(Teachers, "cut", lambda self, bgr, boxes: np.tile(magenta(bgr), (len(boxes), 1, 1)))


def run_stages(folder, rgb):
    return Encoder(EncoderSpec(steps=([folder / stage for stage in STAGES],), multiple=14)).over(rgb).finish()


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 10), (9, 5)])
def test_the_exported_stages_compute_what_the_net_does(tiny, tmp_path, rows, columns):
    network = tiny.untrained_network()
    for _ in range(30):  # moves the batch norms off their starting values
        network(torch.rand(2, 3, 42, 42))
    export(network, torch.rand(4, 3, 56, 56), tmp_path)
    rgb = torch.rand(1, 3, 14 * rows, 14 * columns)
    tensors = run_stages(tmp_path, rgb.numpy())
    assert tensors["logits"].shape == (1, len(SHIPPED_KINDS), 8 * rows, 8 * columns)
    for name, exact in zip(("logits", "boxes", "tokens"), network(rgb), strict=True):
        assert (torch.from_numpy(tensors[name]) - exact).abs().mean() < 0.04 * exact.std()


def test_the_surface_head_moves_odds_only_between_road_and_pavement(tiny):
    head, tokens = tiny.untrained_network().surface, torch.randn(2, 2 * WIDTH, 3, 4)
    logits = 4 * torch.randn(2, len(SHIPPED_KINDS), 24, 32)
    gained = head(tokens, logits).softmax(1) - logits.softmax(1)
    moved = gained.abs().amax((0, 2, 3)) > 1e-5
    assert {kind for kind, has in zip(SHIPPED_KINDS, moved, strict=True) if has} == {"road", "pavement"}


def test_the_surface_head_learns_where_the_pavement_is_and_leaves_the_other_heads(tiny, tmp_path):
    bgr = np.full((120, 160, 3), 70, np.uint8)
    sets = np.full(bgr.shape[:2], kind_set(["road"]), np.uint16)
    bgr[:, 80:], sets[:, 80:] = (60, 120, 220), kind_set(["pavement"])
    pools, plan = [repeat_factor_pool([Example(bgr, sets)], 1)], replace(tiny, batches=15, steps=80, tokens=(48,))
    (first := Fitting(tiny, pools, {}, tmp_path / "first")).run()
    (surface := SurfaceFitting(plan, pools, {}, tmp_path / "surface")).run_after(first)
    rgb = cv2.dnn.blobFromImage(bgr, 1 / 255, (112, 84), swapRB=True)
    first.export(tmp_path / "before")
    surface.export(tmp_path / "after")
    before, after = (run_stages(tmp_path / name, rgb) for name in ("before", "after"))
    odds = after["logits"][0, ROAD + 1] - after["logits"][0, ROAD]
    assert (odds[:, :24] < 0).mean() > 0.9 and (odds[:, 40:] > 0).mean() > 0.9
    assert np.array_equal(after["boxes"], before["boxes"])


def test_the_recipe_learns_a_plain_scene_and_its_box(tiny, street, tmp_path, colour_teachers):
    bgr, labels = street
    recipe = Recipe(replace(tiny, batches=10, steps=60), replace(tiny, batches=30, steps=180, tokens=(48,)))
    sources = {
        "street": {"0": Example(bgr, SETS_BY_LABEL[labels])},
        "clip": {"0": Example(bgr, np.full(labels.shape, ANY, np.uint16))},
    }
    train_encoder(recipe, sources, tmp_path, tmp_path / "out")
    tensors = run_stages(tmp_path / "out", cv2.dnn.blobFromImage(bgr, 1 / 255, (112, 84), swapRB=True))
    found = np.array(list(SHIPPED_KINDS.values()))[tensors["logits"][0].argmax(0)]
    assert (found == cv2.resize(labels, (64, 48), interpolation=cv2.INTER_NEAREST_EXACT)).mean() > 0.8
    assert ious(decode(tensors["boxes"][0], (160, 120)).boxes[:1], Teachers.detect(None, bgr)[0]) > 0.5
    assert np.load(tmp_path / "out/anchors.npz")["tokens"].shape[:3] == (1, WIDTH, 1)


def test_a_fit_that_is_stopped_ends_as_one_that_is_not(tiny, street, tmp_path, monkeypatch):
    pools = [repeat_factor_pool([Example(street[0], SETS_BY_LABEL[street[1]])], 1)]
    cutouts = {"person": [Cutout(np.full((30, 12, 4), 255, np.uint8), "person", "person")]}
    monkeypatch.setattr(fitting, "CHECKPOINT_STEPS", 2)
    lower, steps = Optimiser.lower, []

    def lower_or_stop(*arguments):
        steps.append(lower(*arguments))
        if len(steps) == 3:
            raise KeyboardInterrupt

    def fitted(name):
        fit = Fitting(replace(tiny, steps=6), pools, cutouts, tmp_path / name)
        fit.run()
        return fit.logits(torch.from_numpy(street[0][None, :56, :56].copy()))

    whole = fitted("whole")
    monkeypatch.setattr(Optimiser, "lower", lower_or_stop)
    with pytest.raises(KeyboardInterrupt):
        fitted("stopped")
    assert torch.equal(fitted("stopped"), whole)
    assert len(steps) == 3 + 4


def test_nothing_is_a_person_outside_every_box(street, tmp_path, colour_teachers):
    bgr, labels = street
    sets = np.full(labels.shape, kind_set(["person", "vehicle", "other"]), np.uint16)
    hint = Hint(overlooked=("pole",), regions=(Region(rows=(0, 0.1), kinds=("sky",)),))
    example, _ = label_things(Teachers(tmp_path, False), Example(bgr, sets), hint, "")
    assert set(example.sets[labels == OBJECT]) == {kind_set(["person"])}
    assert (example.sets[0, 0], example.sets[-1, 0]) == (kind_set(["sky"]), kind_set(["other", "pole"]))
    assert example.boxes[:, 4].tolist() == [0]


def test_a_box_that_the_labels_deny_is_doubtful(street, tmp_path, colour_teachers):
    sets = np.full(street[1].shape, kind_set(["vehicle"]), np.uint16)
    example, cutouts = label_things(Teachers(tmp_path, False), Example(street[0], sets), Hint(), "")
    assert (example.boxes[:, 4].tolist(), cutouts) == ([DOUBTFUL], [])
    assert np.array_equal(example.sets, sets)


def test_the_real_teachers_box_a_car_and_cut_it_out(drive, tmp_path, monkeypatch):
    bgr, cars = drive.frame(0).bgr, drive.labels(0) == OBJECT
    teachers = Teachers(tmp_path, has_bfloat16())
    boxes, scores = teachers.detect(bgr)
    (mask,) = teachers.cut(bgr, boxes[[scores[:, list(COCO_GROUPS).index("vehicle")].argmax()]])
    assert mask.sum() > 50
    assert cars[mask].mean() > 0.8
    monkeypatch.delattr(Teachers, "_detector")
    assert np.array_equal(Teachers(tmp_path, False).detect(bgr)[0], boxes)


def test_a_backbone_with_too_few_blocks_is_refused(tiny):
    with pytest.raises(ModelError, match="3 blocks"):
        replace(tiny, depth=3).untrained_network()


def test_the_shipped_hints_name_real_kinds_and_data(shared_data):
    known = {
        path.stem for folder in ("stills/train", "pictures", "clips/train") for path in (shared_data / folder).iterdir()
    }
    assert set(HINTS) <= known
    for name, hint in HINTS.items():
        prompted = [kind for prompts in hint.prompts.values() for kind, *_ in prompts]
        assert (
            kind_set(
                [*hint.outlined, *hint.overlooked, *prompted, *(k for region in hint.regions for k in region.kinds)]
            )
            <= ANY
        )
        assert all((shared_data / "pictures" / name / f"{stem}.jpg").exists() for stem in hint.prompts)


def test_the_command_keeps_an_existing_encoder(tmp_path):
    (tmp_path / "head.onnx").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        command([tmp_path], tmp_path)
    assert (tmp_path / "head.onnx").read_text() == "mine"


def test_the_command_passes_over_files_that_are_no_clips(tmp_path, write_folder, street, monkeypatch, caplog):
    (clips := tmp_path / "clips").mkdir()
    (clips / "notes.txt").write_text("filmed on a Tuesday")
    (clips / "drive.mjpeg").write_bytes(cv2.imencode(".jpg", street[0])[1].tobytes() * 3)
    names = []
    caplog.set_level("INFO")
    monkeypatch.setattr(f"{Recipe.__module__}.train_encoder", lambda _, sources, *__: names.extend(sources))
    command([write_folder(tmp_path / "stills", range(2))], tmp_path / "out", clips=clips)
    assert names == ["drive", "stills"]
    assert ".txt (1)" in caplog.text


def test_the_command_goes_on_from_its_own_cache_and_no_other(
    tiny, tmp_path, write_folder, monkeypatch, colour_teachers
):
    monkeypatch.setattr(Plan, "lengthened", lambda self, _: tiny)
    stills, out, cache = write_folder(tmp_path / "stills", range(2)), tmp_path / "out", tmp_path / "cache"
    command([stills], out, cache=cache)
    first = (out / "head.onnx").read_bytes()
    monkeypatch.delattr(Optimiser, "lower")
    command([stills], out, cache=cache, overwrite=True)
    assert (out / "head.onnx").read_bytes() == first
    with pytest.raises(OutputError, match="other data"):
        command([write_folder(tmp_path / "other/stills", range(1, 3))], out, cache=cache, overwrite=True)
    with pytest.raises(OutputError, match="holds other files"):
        command([stills], out, cache=stills, overwrite=True)
