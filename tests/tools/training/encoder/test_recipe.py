from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from skyground.errors import ModelError, OutputError  # noqa: E402
from skyground.models.kinds import SHIPPED_KINDS  # noqa: E402
from skyground.tools.commands.train_encoder import command  # noqa: E402
from skyground.tools.training.encoder.export import STAGES, export  # noqa: E402
from skyground.tools.training.encoder.hints import HINTS, ClipHint  # noqa: E402
from skyground.tools.training.encoder.pseudo_labels import apply_hint  # noqa: E402
from skyground.tools.training.encoder.recipe import Recipe, Round, Training, has_bfloat16  # noqa: E402
from skyground.tools.training.encoder.targets import SETS_BY_LABEL  # noqa: E402

WIDTH = 64


@pytest.fixture
def tiny(tmp_path):
    """A recipe for a random two-block net, saved with DINOv2's names."""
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
    return Recipe(str(tmp_path), depth=2, position_grid=4, decoder_width=16)


def run_stages(folder, rgb):
    tensors = {"rgb": rgb}
    for stage in STAGES:
        session = onnxruntime.InferenceSession(folder / stage)
        outputs = session.run(None, {wanted.name: tensors[wanted.name] for wanted in session.get_inputs()})
        tensors.update(zip((made.name for made in session.get_outputs()), outputs, strict=True))
    return tensors


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 10), (9, 5)])
def test_the_exported_stages_compute_what_the_net_does(tiny, tmp_path, rows, columns):
    network = tiny.untrained_network()
    for _ in range(30):  # moves the batch norms off their starting values
        network(torch.rand(2, 3, 42, 42))
    export(network, torch.rand(4, 3, 56, 56), tmp_path)
    rgb = torch.rand(1, 3, 14 * rows, 14 * columns)
    tensors = run_stages(tmp_path, rgb.numpy())
    assert tensors["logits"].shape == (1, len(SHIPPED_KINDS), 8 * rows, 8 * columns)
    for name, exact in zip(("logits", "tokens"), network(rgb), strict=True):
        assert (torch.from_numpy(tensors[name]) - exact).abs().mean() < 0.04 * exact.std()


def test_the_recipe_learns_a_plain_scene(tiny, street, tmp_path):
    bgr, labels = street
    rounds = {"on_stills": Round(10, 120, 1e-2), "on_clips": Round(10, 60, 5e-3)}
    recipe = replace(tiny, **rounds, pictures=4, tokens=(12,), labelling_tokens=12, bfloat16=has_bfloat16())
    Training(recipe, {"street": [(bgr, SETS_BY_LABEL[labels])]}, {"clip": [bgr]}, tmp_path).run(tmp_path / "out")
    rgb = cv2.dnn.blobFromImage(bgr, 1 / 255, (56, 42), swapRB=True)
    found = run_stages(tmp_path / "out", rgb)["logits"][0].argmax(0)
    assert (np.array(list(SHIPPED_KINDS.values()))[found] == labels[2::5, 2::5]).mean() > 0.7


def test_a_backbone_with_too_few_blocks_is_refused(tiny):
    with pytest.raises(ModelError, match="3 blocks"):
        replace(tiny, depth=3).untrained_network()


def test_a_hint_moves_barred_belief_and_keeps_objects():
    sky, road, person = (list(SHIPPED_KINDS).index(name) for name in ("sky", "road", "person"))
    posteriors = torch.zeros(len(SHIPPED_KINDS), 4, 2)
    posteriors[sky, :, 0] = posteriors[person, :, 1] = 1
    apply_hint(posteriors, ClipHint(kinds=("road", "person"), rows=(0.5, 1)))
    assert posteriors.argmax(0).tolist() == [[sky, person]] * 2 + [[road, person]] * 2
    assert (posteriors.sum(0) == 1).all()


def test_the_shipped_hints_name_real_kinds_and_data(shared_data):
    for clip, hints in HINTS.clips.items():
        assert (shared_data / f"clips/train/{clip}.mp4").exists()
        assert all(set(hint.kinds) <= set(SHIPPED_KINDS) for hint in hints)
    assert all((shared_data / "stills/train" / name).is_dir() for name in HINTS.folders)


def test_the_command_keeps_an_existing_encoder(tmp_path):
    (tmp_path / "head.onnx").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        command([tmp_path], tmp_path)
    assert (tmp_path / "head.onnx").read_text() == "mine"


def test_the_command_goes_on_from_its_own_cache_and_no_other(tiny, tmp_path, write_folder, monkeypatch):
    monkeypatch.setattr(Recipe, "lengthened", lambda self, _: replace(tiny, **rounds, pictures=2, tokens=(6,)))
    rounds = {"on_stills": Round(1, 1, 1e-2), "on_clips": Round(1, 1, 1e-2)}
    stills, out, cache = write_folder(tmp_path / "stills", range(2)), tmp_path / "out", tmp_path / "cache"
    command([stills], out, cache=cache)
    first = (out / "head.onnx").read_bytes()
    monkeypatch.delattr(Training, "_fit")
    command([stills], out, cache=cache, overwrite=True)
    assert (out / "head.onnx").read_bytes() == first
    with pytest.raises(OutputError, match="other data"):
        command([write_folder(tmp_path / "other/stills", range(1, 3))], out, cache=cache, overwrite=True)
    with pytest.raises(OutputError, match="holds other files"):
        command([stills], out, cache=stills, overwrite=True)
