"""A user's own net: here, one that scores each pixel by how near it is to each of some colours."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from skyground import Labeler, SkygroundError, import_model
from skyground.models.encoder import WEIGHTS
from skyground.stream.geometry.calibration import Calibration, FieldOfView
from skyground.stream.geometry.mounting import Mounting

RGB = np.array([(120, 180, 250), (90, 90, 90), (160, 130, 60), (200, 40, 40), (30, 60, 200), (240, 240, 40)], np.uint8)
KINDS = "0 sky\n1 tarmac ground\n2 tarmac ground\n3 tractor object\n4 water\n5 background\n"
NAMES = np.array(["sky", "tarmac", "tarmac", "tractor", "water", "solid"])
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def write_net(path, *, nhwc=False, softmax=False, argmax=False, size=("w", "h"), dtype=np.float32, channels=None):
    """`channels` is the count of its outputs and the places of the six colours among them."""
    centres = RGB / 60 if dtype is np.uint8 else (RGB / 255 - MEAN) / STD
    count, places = channels or (6, range(6))
    taps, bias = np.zeros((count, 3, 1, 1), np.float32), np.full(count, -99, np.float32)
    taps[places, :, 0, 0], bias[places] = 16 * centres / (60 if dtype is np.uint8 else 1), -8 * (centres**2).sum(axis=1)
    steps = [("Cast", [], {"to": TensorProto.FLOAT})] + [("Transpose", [], {"perm": [0, 3, 1, 2]})] * nhwc
    steps += [("Conv", ["taps", "bias"], {"strides": [2, 2]})] + [("Softmax", [], {"axis": 1})] * softmax
    steps += [("ArgMax", [], {"axis": 1})] * argmax + [("Transpose", [], {"perm": [0, 2, 3, 1]})] * nhwc
    nodes = [helper.make_node(op, [f"t{n}", *more], [f"t{n + 1}"], **how) for n, (op, more, how) in enumerate(steps)]
    shape = ["n", *size[::-1], 3] if nhwc else ["n", "c", *size[::-1]]
    picture = helper.make_tensor_value_info("t0", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    scores = helper.make_tensor_value_info(f"t{len(steps)}", TensorProto.INT64 if argmax else TensorProto.FLOAT, None)
    weights = [numpy_helper.from_array(taps, "taps"), numpy_helper.from_array(bias, "bias")]
    graph = helper.make_graph(nodes, "mine", [picture], [scores], weights)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def scene(shift=0):
    """A picture, and each pixel's channel. The tractor is `shift` pixels further right."""
    channels = np.zeros((240, 320), np.uint8)
    channels[70:120, :90], channels[120:], channels[200:], channels[150:190, 250:] = 5, 1, 2, 4
    channels[100:170, 110 + shift : 170 + shift] = 3
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 30, (240, 320)), (0, 0), 1.5)
    grain = np.where(channels == 3, np.roll(grain, shift, axis=1), grain)
    return np.clip(RGB[channels, ::-1] + grain[..., None], 0, 255).astype(np.uint8), channels


def agreement(bundle, names=NAMES):
    bgr, channels = scene()
    result = Labeler(model=bundle).update(bgr, 0)
    return (np.array(result.kind_names)[result.kinds] == names[channels]).mean()


@pytest.fixture
def imported(tmp_path):
    def imported(net=(), text=KINDS, **options):
        (tmp_path / "kinds.txt").write_text(text)
        options = {"kinds": tmp_path / "kinds.txt", "mean": MEAN, "std": STD} | options
        return import_model(write_net(tmp_path / "net.onnx", **dict(net)), tmp_path / "mine", **options)

    return imported


@pytest.mark.parametrize(
    "net",
    [
        {},
        {"softmax": True},
        {"nhwc": True, "size": (200, 100)},
        {"nhwc": True, "softmax": True, "dtype": np.uint8},
        {"dtype": np.float16, "size": (1024, 512)},
    ],
    ids=str,
)
def test_each_form_of_net_keeps_its_kinds(imported, net):
    bundle = imported(net)
    assert bundle.kinds == {"sky": 0, "tarmac": 1, "tractor": 4, "water": 1, "solid": 2, "porous": 3}
    assert agreement(bundle) > 0.97


def test_channels_of_one_name_add_their_probabilities(imported):
    encoder = Labeler(model=imported({"softmax": True})).encoder
    odds = np.tile(np.float32([0.4, 0.3, 0.3, 0, 0, 0])[None, :, None, None], (4, 4))
    posteriors = encoder.kind_posteriors({"kind_logits": encoder.spec.net_output.kind_logits(odds)})
    np.testing.assert_allclose(posteriors[:2, 0, 0], (0.4, 0.6), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "channels", "names"),
    [
        ("cityscapes", (19, [10, 0, 1, 13, 9, 7]), ["sky", "road", "sidewalk", "car", "terrain", "traffic sign"]),
        ("ADE20K", (150, [2, 6, 11, 20, 128, 25]), ["sky", "road", "sidewalk", "car", "water", "building"]),
    ],
)
def test_two_lists_are_known_by_name(imported, name, channels, names):
    bundle = imported({"channels": channels}, kinds=name)
    assert agreement(bundle, np.array(names)) > 0.97
    assert [bundle.kinds[each] for each in names] == [0, 1, 1, 4, 1, 2]


def test_things_motion_and_the_scan_work(imported):
    calibration = Calibration(FieldOfView(fov_deg=70), Mounting(height_m=1.5, pitch_deg=0))
    labeler = Labeler(model=imported(), calibration=calibration)
    results = [labeler.update(scene(2 * index)[0], index * 10**9 // 15) for index in range(12)]
    (thing,), scan = results[-1].things, results[-1].scan
    assert (thing.kind, thing.is_moving, thing.id) == ("tractor", True, results[2].things[0].id)
    focal = 160 / np.tan(np.radians(35))
    assert scan.ranges[np.abs(scan.bearings).argmin()] == pytest.approx(1.5 * focal / 50, rel=0.1)
    water = np.abs(scan.bearings + np.arctan(120 / focal)).argmin()
    assert scan.ranges[water] == pytest.approx(1.5 * np.hypot(focal, 120) / 70, rel=0.1)


def test_the_command_takes_one_number_or_three_and_ships_only_the_motion_trees(cli, tmp_path):
    (tmp_path / "kinds.txt").write_text(KINDS)
    common = "import-model", write_net(tmp_path / "net.onnx"), "--kinds", "kinds.txt", "--out", "mine"
    done = cli(*common, "--mean", *MEAN, "--std", "0.226", "--size", "192x128", cwd=tmp_path)
    assert "tractor" in done.stdout, done.stderr
    (tmp_path / "net.onnx").rename(tmp_path / "moved.onnx")
    assert agreement(tmp_path / "mine") > 0.97
    encoder = Labeler(model=tmp_path / "mine").encoder
    assert (encoder.spec.mean, encoder.begin(scene()[0], 10**5).tensors["t0"].shape) == (MEAN, (1, 3, 128, 192))
    shipped = {path.read_bytes() for path in WEIGHTS.rglob("*.*")}
    assert [path.name for path in (tmp_path / "mine").iterdir() if path.read_bytes() in shipped] == ["moving.tl"]
    assert "pass --overwrite" in cli(*common, cwd=tmp_path).stderr


def test_it_can_be_adapted_and_recorded_for_ros(cli, imported, tmp_path):
    pytest.importorskip("lightgbm")
    imported()
    for folder in ("images", "kinds"):
        (tmp_path / "farm" / folder).mkdir(parents=True)
    for index in range(4):
        for folder, picture in zip(("images", "kinds"), scene(10 * index), strict=True):
            cv2.imwrite(str(tmp_path / "farm" / folder / f"{index}.png"), picture)
    (tmp_path / "farm/kinds.txt").write_text(KINDS.replace("5 background", "5 hedge porous"))
    assert cli("adapt", "farm", "--model", "mine", "--out", "taught", cwd=tmp_path).returncode == 0
    assert agreement(tmp_path / "taught", np.array([*NAMES[:5], "hedge"])) > 0.97
    assert (
        cli("run", "farm/images", "--model", "mine", "--record", "a.mcap", "--record-ros", cwd=tmp_path).returncode == 0
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kinds": "cityscapes"}, r"1x19xHxW or 1xHxWx19: .* shape \(1, 6, "),
        ({"kinds": "coco"}, "ade20k or cityscapes"),
        ({"text": KINDS.replace("2 tarmac ground\n", "")}, "no line for channel 2"),
        ({"net": {"channels": (1, [0] * 6)}, "text": "0 road"}, "one channel"),
        ({"net": {"argmax": True}}, "without its last ArgMax"),
        ({"net": {"dtype": np.int32}}, r"one float or uint8 picture.*tensor\(int32\)"),
        ({"net": {"size": (200, 100)}, "size": (100, 200)}, "takes only 200x100"),
        ({"mean": (123.7, 116.3, 103.5)}, "divide it by 255"),
        ({"std": (1, 1)}, "one number or three"),
        ({"std": 0}, "std.*greater than 0"),
        ({"size": (10**5, 100)}, "size.*4096"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_cause(imported, tmp_path, options, cause):
    with pytest.raises(SkygroundError, match=cause):
        imported(**options)
    assert not (tmp_path / "mine").exists()


def test_weights_in_a_second_file_are_named_as_the_cause(tmp_path):
    net = write_net(tmp_path / "net.onnx")
    onnx.save(onnx.load(net), net, save_as_external_data=True, location="net.onnx.data", size_threshold=0)
    with pytest.raises(SkygroundError, match="as one file"):
        import_model(net, tmp_path / "mine", kinds="cityscapes")
