"""The key-frame encoder: a chain of ONNX graphs, and a linear readout from their outputs to kinds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from pydantic import Field, model_validator

from skyground.arrays import F32, U8
from skyground.configs.loading import Section
from skyground.errors import ModelError, SettingsError
from skyground.models.boxes import Detections, decode, window
from skyground.models.classes import CLASS_COUNT, OBJECT
from skyground.models.kinds import BOXED_KINDS, CLASSES_AS_KINDS, MOST_KINDS, SHIPPED_KINDS
from skyground.models.scaling import fit_size, resize

WEIGHTS = Path(__file__).with_name("weights")
_LEAST_SUPPORT = 0.08  # the share of a box that must be an object


class Term(Section):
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


class EncoderSpec(Section):
    """The first graph's one input is the picture, 1x3xHxW RGB. Later graphs take it and earlier outputs by name."""

    steps: tuple[tuple[Path, ...], ...]  # the graphs run on each frame of a pass
    multiple: int = 32  # of the picture's sides, where the graph does not fix them
    mean: tuple[float, float, float] = (0, 0, 0)  # the input is (rgb / 255 - mean) / std
    std: tuple[float, float, float] = (1, 1, 1)
    readout: tuple[Term, ...] = ()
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
    readout=(Term(output="logits"),),
    kinds=dict(SHIPPED_KINDS),
    boxes=BoxReadout(kinds=BOXED_KINDS, gain=2.06, bias=0.96),  # fitted on the held-out training pictures
    anchors=WEIGHTS / "encoder/anchors.npz",
)


@dataclass
class Pass:
    """One picture on its way through the encoder."""

    tensors: dict[str, F32]
    steps: list[list[Any]]  # onnxruntime sessions still to run

    def step(self) -> None:
        for session in self.steps.pop(0):
            feed = {wanted.name: self.tensors[wanted.name] for wanted in session.get_inputs()}
            try:
                outputs = session.run(None, feed)
            except Exception as error:  # onnxruntime's exceptions share no narrower base
                raise ModelError(f"the encoder cannot run: {str(error).splitlines()[0]}") from error
            self.tensors.update(zip((made.name for made in session.get_outputs()), outputs, strict=True))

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
        inputs = self._steps[0][0].get_inputs()
        if (
            len(inputs) != 1
            or len(inputs[0].shape) != 4
            or inputs[0].shape[1] != 3
            or inputs[0].type != "tensor(float)"
        ):
            raise ModelError(f"{spec.files[0]} must take one float32 input of shape 1x3xHxW")
        self._input = inputs[0]
        self.takes_any_size = not any(isinstance(side, int) for side in self._input.shape[2:])
        self.outputs = [made.name for step in self._steps for session in step for made in session.get_outputs()]
        if absent := {term.output for term in spec.readout}.union(["boxes"] if spec.boxes else []) - set(self.outputs):
            raise ModelError(f"the readout needs the output {min(absent)!r}, which the encoder does not have")
        self._readout = [(term, np.array(term.weights, np.float32)) for term in spec.readout]

    def begin(self, bgr: U8, pixels: int) -> Pass:
        """A pass over `bgr`, scaled to about `pixels`, of which no step has run yet."""
        free_size = fit_size(bgr.shape[1], bgr.shape[0], pixels, self.spec.multiple)
        width, height = (
            fixed if isinstance(fixed, int) else free
            for fixed, free in zip(self._input.shape[:1:-1], free_size, strict=True)
        )
        mean, std = np.array([self.spec.mean, self.spec.std], np.float32)[..., None, None]
        rgb = np.ascontiguousarray(resize(bgr, (width, height)).transpose(2, 0, 1)[::-1], np.float32)
        return self.over(((rgb / 255 - mean) / std)[None])

    def over(self, picture: F32) -> Pass:
        """The same for a picture in the form that the first graph takes."""
        return Pass({self._input.name: picture}, list(self._steps))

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

        `adapt` changes only the kinds' `posteriors` (Kxhxw), so they have the last word: a box with next to no object
        in it is dropped, and one that mostly holds a user's own kind takes that name.
        """
        if (readout := self.spec.boxes) is None:
            return None
        found, names = decode(tensors["boxes"][0], size), list(self.spec.kinds)
        scale = np.tile(np.divide(posteriors.shape[:0:-1], size), 2)
        shares = [posteriors[(..., *window(box * scale))].mean(axis=(1, 2)) for box in found.boxes]
        objects = np.reshape(shares, (-1, len(names))) * np.equal(list(self.spec.kinds.values()), OBJECT)
        boxed, likeliest = np.array([names.index(name) for name in readout.kinds]), objects.argmax(axis=1)
        kinds = np.where(np.isin(likeliest, boxed), boxed[found.kinds], likeliest)
        kept = objects.sum(axis=1) >= _LEAST_SUPPORT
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
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads sleep between passes
    try:
        # From bytes, so that a graph whose weights lie in other files is refused: a bundle must be whole.
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=[provider])
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        raise ModelError(f"cannot load {path} as an ONNX model: {str(error).splitlines()[0]}") from error
    if provider not in session.get_providers():
        raise SettingsError(
            f"runtime.provider: onnxruntime could not start {provider}; "
            "install the libraries and driver that it needs, or remove the setting to use the CPU"
        )
    session.disable_fallback()  # or a provider that fails later is replaced by the CPU
    return session
