from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from skyground.errors import ModelError  # noqa: E402
from skyground.models.classes import CLASS_NAMES, GROUND, OBJECT, SKY  # noqa: E402
from skyground.tools.training.encoder.export import STAGES, export  # noqa: E402
from skyground.tools.training.encoder.pseudo_labels import Hint, apply_hint, shipped_hints  # noqa: E402
from skyground.tools.training.encoder.recipe import Recipe, Round, Training  # noqa: E402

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
    assert tensors["logits"].shape == (1, 5, 8 * rows, 8 * columns)
    for name, exact in zip(("logits", "tokens"), network(rgb), strict=True):
        assert (torch.from_numpy(tensors[name]) - exact).abs().mean() < 0.04 * exact.std()


def test_the_recipe_learns_a_plain_scene(tiny, street, tmp_path):
    bgr, labels = street
    rounds = {"on_stills": Round(10, 120, 1e-2), "on_clips": Round(10, 60, 5e-3)}
    recipe = replace(tiny, **rounds, pictures=4, tokens=(12,), labelling_tokens=(12,))
    Training(recipe, [[street]], {"clip": [bgr]}).run(tmp_path / "out")
    rgb = cv2.dnn.blobFromImage(bgr, 1 / 255, (56, 42), swapRB=True)
    found = run_stages(tmp_path / "out", rgb)["logits"][0].argmax(0)
    assert (found == labels[2::5, 2::5]).mean() > 0.7


def test_a_backbone_with_too_few_blocks_is_refused(tiny):
    with pytest.raises(ModelError, match="3 blocks"):
        replace(tiny, depth=3).untrained_network()


def test_a_hint_moves_barred_belief_and_keeps_objects():
    posteriors = torch.zeros(5, 4, 2)
    posteriors[SKY, :, 0] = posteriors[OBJECT, :, 1] = 1
    apply_hint(posteriors, Hint(["ground", "object"], rows=(0.5, 1)))
    assert posteriors.argmax(0).tolist() == [[SKY, OBJECT]] * 2 + [[GROUND, OBJECT]] * 2
    assert (posteriors.sum(0) == 1).all()


def test_the_shipped_hints_name_real_classes_and_clips(shared_data):
    for clip, hints in shipped_hints().items():
        assert (shared_data / f"clips/train/{clip}.mp4").exists()
        assert all(set(hint.classes) <= set(CLASS_NAMES) for hint in hints)


def test_the_command_keeps_an_existing_encoder(cli, tmp_path):
    (tmp_path / "head.onnx").write_text("mine")
    done = cli("train-encoder", tmp_path, "--out", tmp_path)
    assert done.returncode
    assert "--overwrite" in done.stderr
    assert (tmp_path / "head.onnx").read_text() == "mine"
