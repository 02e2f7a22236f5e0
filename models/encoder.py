"""The key-frame encoder: a chain of ONNX graphs, and a linear readout from their outputs to kinds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import onnxruntime
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from skyground.arrays import F32, U8, Bool
from skyground.configs.loading import Section
from skyground.errors import ModelError, SettingsError
from skyground.models.boxes import Detections, decode, window
from skyground.models.classes import CLASS_COUNT, OBJECT
from skyground.models.kinds import BOXED_KINDS, CLASSES_AS_KINDS, MOST_KINDS, SHIPPED_KINDS
from skyground.models.scaling import fit_size, resize

WEIGHTS = Path(__file__).with_name("weights")
KIND_LOGITS = "kind_logits"  # the tensor that a `NetOutput` adds to a pass
_NET_CELLS = 160 * 120  # of that tensor: later stages pay for each, and a coarser grid shows as steps
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_LEAST_SUPPORT = 0.08  # the share of a box that must be an object
_SKY_BLOCK = 4  # tokens a side, for which one can stand where all are sky
_Side = Annotated[int, Field(ge=16, le=4096)]


class ReadoutTerm(Section):
    """One part of the readout: a 1xCxHxW output, or its softmax, times a CxK matrix or else as it is."""

    output: str
    softmax: bool = False
    weights: tuple[tuple[float, ...], ...] = ()

    def inputs(self, tensors: Mapping[str, F32]) -> F32:
        return softmax(tensors[self.output][0]) if self.softmax else tensors[self.output][0]


class BoxReadout(Section):
    """Of the output `boxes`. The probability that a box is right is the sigmoid of `gain` * its logit + `bias`."""

    kinds: tuple[str, ...]
    gain: float = 1
    bias: float = 0
    features: str = "middle"  # the output that tells one thing from another


class NetOutput(Section):
    """The scores of a user's own net."""

    name: str
    channels_last: bool
    probabilities: bool  # or else logits
    channels: tuple[tuple[NonNegativeInt, ...], ...]  # those that each plane of the kinds sums

    def kind_logits(self, output: F32) -> F32:
        """1xKxhxw log probabilities."""
        scores = np.moveaxis(output[0], 2, 0) if self.channels_last else output[0]
        step = max(int((scores[0].size / _NET_CELLS) ** 0.5), 1)
        scores = scores[:, step // 2 :: step, step // 2 :: step].astype(np.float32)
        odds = scores if self.probabilities else softmax(scores)
        grid = fit_size(odds.shape[2], odds.shape[1], _NET_CELLS, multiple=1)
        return np.array([[cv2.resize(np.log(odds[[*its]].sum(axis=0) + 1e-4), grid) for its in self.channels]])


class EncoderSpec(Section):
    """The first graph takes the RGB picture. Later graphs take it and earlier outputs by name."""

    steps: tuple[tuple[Path, ...], ...]  # the graphs run on each frame of a pass
    multiple: int = 32  # of the picture's sides, where the graph does not fix them
    mean: tuple[float, float, float] = (0, 0, 0)  # the input is (rgb / 255 - mean) / std
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    size: tuple[_Side, _Side] | None = None  # the picture's width and height, whatever the settings ask for
    net_output: NetOutput | None = None
    readout: tuple[ReadoutTerm, ...] = ()
    bias: tuple[float, ...] = ()
    kinds: dict[str, int] = Field(default=dict(CLASSES_AS_KINDS), max_length=MOST_KINDS)  # each one's class
    boxes: BoxReadout | None = None
    anchors: Path | None = None  # an .npz of outputs at P points of its training pictures, each 1xCx1xP

    @model_validator(mode="after")
    def _fits_its_kinds(self) -> "EncoderSpec":
        if set(self.kinds.values()) != set(range(CLASS_COUNT)):
            raise ValueError("every kind needs a class from 0 to 4, and every class a kind")
        if any(row and len(row) > len(self.kinds) for term in self.readout for row in (self.bias, *term.weights)):
            raise ValueError("the readout has more columns than there are kinds")
        if self.boxes and not set(self.boxes.kinds) <= set(self.kinds):
            raise ValueError("the boxes have a kind that the encoder has not")
        return self

    @property
    def files(self) -> list[Path]:
        return [*(path for step in self.steps for path in step), *filter(None, [self.anchors])]


SHIPPED_ENCODER = EncoderSpec(
    steps=(
        (WEIGHTS / "encoder/backbone-1.onnx",),
        (WEIGHTS / "encoder/backbone-2.onnx",),
        (WEIGHTS / "encoder/backbone-3.onnx",),
        (WEIGHTS / "encoder/backbone-4.onnx",),
        (WEIGHTS / "encoder/head.onnx",),
    ),
    multiple=14,
    readout=(ReadoutTerm(output="logits"),),
    kinds=dict(SHIPPED_KINDS),
    boxes=BoxReadout(kinds=BOXED_KINDS, gain=1.57, bias=0.65),  # by benchmarks/fit_box_scores.py
    anchors=WEIGHTS / "encoder/anchors.npz",
)


@dataclass
class Pass:
    """One picture on its way through the encoder."""

    tensors: dict[str, F32]
    steps: list[list[Any]]  # onnxruntime sessions still to run
    net_output: NetOutput | None = None

    def step(self) -> None:
        for session in self.steps.pop(0):
            feed = {wanted.name: self.tensors[wanted.name] for wanted in session.get_inputs()}
            try:
                outputs = session.run(None, feed)
            except Exception as error:  # onnxruntime's exceptions share no narrower base
                raise ModelError(f"the encoder cannot run: {str(error).splitlines()[0]}") from error
            self.tensors.update(zip((made.name for made in session.get_outputs()), outputs, strict=True))
        if self.net_output and not self.steps:
            self.tensors[KIND_LOGITS] = self.net_output.kind_logits(self.tensors[self.net_output.name])

    def finish(self) -> dict[str, F32]:
        while self.steps:
            self.step()
        return self.tensors


class Encoder:
    """Holds no state between pictures, so threads may share one."""

    def __init__(
        self, spec: EncoderSpec = SHIPPED_ENCODER, threads: int = 1, provider: str = "CPUExecutionProvider"
    ) -> None:
        if provider not in (available := onnxruntime.get_available_providers()):
            raise SettingsError(f"runtime.provider: this onnxruntime has no {provider}; it has {', '.join(available)}")
        self.spec = spec
        self._steps = [[_open_session(path, threads, provider) for path in step] for step in spec.steps]
        inputs = [each for each in self._steps[0][0].get_inputs() if each.name != "kept"]
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _INPUT_TYPES else []
        fixed = [side if isinstance(side, int) else None for side in shape]
        self.channels_last = fixed[3:] == [3] and fixed[1] != 3
        if len(fixed) != 4 or not (self.channels_last or fixed[1] in (3, None)) or fixed[0] not in (1, None):
            found = "; ".join(f"{each.name} is a {each.type} of shape {each.shape}" for each in inputs)
            raise ModelError(f"{spec.files[0]} must take one float or uint8 picture, 1x3xHxW or 1xHxWx3: {found}")
        sides = fixed[2:0:-1] if self.channels_last else fixed[:1:-1]
        if spec.size and any(side not in (None, wanted) for side, wanted in zip(sides, spec.size, strict=True)):
            raise ModelError(f"{spec.files[0]} takes only {sides[0] or 'W'}x{sides[1] or 'H'}; leave out `size`")
        self._input, self._size = inputs[0], spec.size or sides
        self.takes_any_size = not any(self._size)
        self.outputs = [made.name for step in self._steps for session in step for made in session.get_outputs()]
        self.outputs += [KIND_LOGITS] if spec.net_output else []
        needed = [term.output for term in spec.readout] + (["boxes", spec.boxes.features] if spec.boxes else [])
        if absent := set(needed) - set(self.outputs):
            raise ModelError(f"the readout needs the output {min(absent)!r}, which the encoder does not have")
        self._readout = [(term, np.array(term.weights, np.float32)) for term in spec.readout]

    def begin(self, bgr: U8, pixels: int, sky: Bool | None = None) -> Pass:
        """A pass over `bgr`, scaled to about `pixels`, of which no step has run yet. See `over` for `sky`."""
        free_size = fit_size(bgr.shape[1], bgr.shape[0], pixels, self.spec.multiple)
        width, height = (fixed or free for fixed, free in zip(self._size, free_size, strict=True))
        mean, std = np.array([self.spec.mean, self.spec.std], np.float32)[..., None, None]
        rgb = np.ascontiguousarray(resize(bgr, (width, height)).transpose(2, 0, 1)[::-1], np.float32)
        dtype = _INPUT_TYPES[self._input.type]
        picture = rgb if dtype is np.uint8 else (rgb / 255 - mean) / std  # a net that takes bytes scales them itself
        picture = np.ascontiguousarray(picture.transpose(1, 2, 0) if self.channels_last else picture, dtype)
        return self.over(picture[None], sky)

    def over(self, picture: F32, sky: Bool | None = None) -> Pass:
        """The same for a picture in the form that the first graph takes. `sky` marks what is known to be that.

        Our own graphs work only on the `kept` tokens, and `places` says which of those stands for each of the grid's.
        """
        rows, columns = np.indices([max(side // self.spec.multiple, 1) for side in picture.shape[2:]])
        numbers = rows * rows.shape[1] + columns
        if sky is not None:
            others = cv2.resize(np.float32(1) - sky, rows.shape[::-1], interpolation=cv2.INTER_AREA)
            numbers = np.where(others, numbers, ~numbers[rows - rows % _SKY_BLOCK, columns - columns % _SKY_BLOCK])
        _, kept, places = np.unique(numbers.ravel(), return_index=True, return_inverse=True)
        given: dict[str, Any] = {self._input.name: picture, "kept": kept, "places": places}
        return Pass(given, list(self._steps), self.spec.net_output)

    def run(self, bgr: U8, pixels: int) -> dict[str, F32]:
        """Every output of every graph, by name."""
        return self.begin(bgr, pixels).finish()

    def logits(self, tensors: Mapping[str, F32]) -> F32:
        """Kxhxw, on the grid of the readout's first term. A term with fewer columns says nothing of the later kinds."""
        logits = np.zeros((len(self.spec.kinds), *tensors[self.spec.readout[0].output].shape[2:]), np.float32)
        for term, weights in self._readout:
            # einsum and not matmul, which would start the BLAS library's own threads.
            planes = np.einsum("chw,ck->khw", term.inputs(tensors), weights) if weights.size else term.inputs(tensors)
            if planes.shape[1:] != logits.shape[1:]:
                planes = np.array([cv2.resize(plane, logits.shape[:0:-1]) for plane in planes])
            logits[: len(planes)] += planes
        logits[: len(self.spec.bias)] += np.array(self.spec.bias, np.float32)[:, None, None]
        return logits

    def kind_posteriors(self, tensors: Mapping[str, F32]) -> F32:
        """Kxhxw."""
        return softmax(self.logits(tensors))

    def detect(self, tensors: Mapping[str, F32], posteriors: F32, size: tuple[int, int]) -> Detections | None:
        """In a picture of `size`; None with no box head.

        `adapt` changes only the kinds' `posteriors` (Kxhxw), so they have the last word: a box with next to none of its
        kind in it is dropped, and one that mostly holds a user's own kind takes that name.
        """
        if (readout := self.spec.boxes) is None:
            return None
        found, names = decode(tensors["boxes"][0], size), list(self.spec.kinds)
        scale = np.tile(np.divide(posteriors.shape[:0:-1], size), 2)
        shares = [posteriors[(..., *window(box * scale))].mean(axis=(1, 2)) for box in found.boxes]
        objects = np.reshape(shares, (-1, len(names))) * np.equal(list(self.spec.kinds.values()), OBJECT)
        boxed, likeliest = np.array([names.index(name) for name in readout.kinds]), objects.argmax(axis=1)
        kinds = np.where(np.isin(likeliest, boxed), boxed[found.kinds], likeliest)
        kept = (objects.sum(axis=1) >= _LEAST_SUPPORT) & (objects[np.arange(len(kinds)), kinds] >= _LEAST_SUPPORT / 3)
        return Detections(
            found.boxes[kept], kinds[kept], 1 / (1 + np.exp(-readout.gain * found.scores[kept] - readout.bias))
        )

    def posteriors(self, tensors: Mapping[str, F32]) -> F32:
        """5xhxw."""
        kinds, classes = self.kind_posteriors(tensors), np.array(list(self.spec.kinds.values()))
        return np.array([kinds[classes == label].sum(axis=0) for label in range(CLASS_COUNT)])


def softmax(logits: F32) -> F32:
    """Over the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _open_session(path: Path, threads: int, provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.enable_mem_pattern = False  # or the second pass of each size takes a further block, and keeps it
    options.log_severity_level = 4  # failures are raised; printing them as well would say each twice
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning starves a busy machine
    try:
        # From bytes, so that a graph whose weights lie in other files is refused: a bundle must be whole.
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=[provider])
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        cure = "; export it as one file, with its weights inside" * ("external" in str(error).lower())
        raise ModelError(f"cannot load {path} as an ONNX model: {str(error).splitlines()[0]}{cure}") from error
    if provider not in session.get_providers():
        raise SettingsError(
            f"runtime.provider: onnxruntime could not start {provider}; "
            "install the libraries and driver that it needs, or remove the setting to use the CPU"
        )
    session.disable_fallback()  # or a provider that fails later is replaced by the CPU
    return session
