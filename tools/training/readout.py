"""Fitting the encoder's linear readout: for a user's own net, or as a correction that can add the user's own kinds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from skyground.arrays import F32, F64, I64, U8, U64
from skyground.configs.settings import Settings
from skyground.errors import InputError, needs_extra
from skyground.models.classes import OBJECT
from skyground.models.encoder import KIND_LOGITS, Encoder, EncoderSpec, ReadoutTerm, softmax
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.labelsets.folders import LabelledPicture
from skyground.models.labelsets.kind_sets import KindSets
from skyground.models.labelsets.legend import declare

_NET_PICTURES, _NET_PENALTY = 200, 1e-4  # for a net whose readout starts from nothing
_POINTS_A_PICTURE = 1500
_MOST_POINTS = 100_000
_HOLD = 0.6  # the weight of the old readout's view where the labels leave a choice; a label's is 1
_RARE_SHARE = 0.03  # a kind with less of the pixels is weighed up, by the root of the shortfall
_MOST_LIFT = 6.0
_OBJECT_LIFT = 2.0  # a missed object costs a robot more than a false one
_NEW_FREEDOM = 0.1  # of the penalty, for a kind that has everything to learn
_NEW_START = -3.0  # a new kind's logit, against that of the kinds that it is painted over

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Points:
    """P points of one picture."""

    inputs: list[F32]  # CxP for each of the terms that are fitted
    logits: F32  # KxP, by the readout as it is
    sets: U64  # P
    shares: F64  # P: how much of the picture each stands for


def points_for(pictures: int) -> int:
    return min(_POINTS_A_PICTURE, _MOST_POINTS // pictures + 1)


def sample_points(
    encoder: Encoder,
    inputs: Sequence[ReadoutTerm],
    bgr: U8,
    sets: U64,
    pixels: int,
    count: int,
    rng: np.random.Generator,
) -> Points:
    """Each label gets points by the root of its area, at the labels' own size, so that a thin pole is not missed."""
    tensors = encoder.run(bgr, pixels)
    values, areas = np.unique(sets, return_counts=True)
    counts = np.ceil(count * areas**0.5 / (areas**0.5).sum()).astype(int)
    chosen = [rng.choice(np.flatnonzero(sets == value), some) for value, some in zip(values, counts, strict=True)]
    rows, columns = np.divmod(np.concatenate(chosen), sets.shape[1])
    logits = encoder.logits(tensors) if encoder.spec.readout else np.zeros((len(encoder.spec.kinds), 1, 1), np.float32)
    return Points(
        [_bilinear(term.inputs(tensors), rows, columns, sets.shape) for term in inputs],
        _bilinear(logits, rows, columns, sets.shape),
        sets[rows, columns],
        np.repeat(areas / counts / sets.size, counts),
    )


def anchor_points(encoder: Encoder, inputs: Sequence[ReadoutTerm], sets: KindSets, weight: float) -> list[Points]:
    """Points of the encoder's own training pictures, if it keeps any, where the old readout's answer is to stand."""
    if encoder.spec.anchors is None:
        _log.warning("This model kept no sample of its training pictures, so it may forget scenes that it is not shown")
        return []
    tensors = {name: values.astype(np.float32) for name, values in np.load(encoder.spec.anchors).items()}
    logits = encoder.logits(tensors)[:, 0]
    anything, shares = np.full(logits.shape[1], sets.any), np.full(logits.shape[1], weight / logits.shape[1])
    return [Points([term.inputs(tensors)[:, 0] for term in inputs], logits, anything, shares)]


def fit_readout(
    spec: EncoderSpec, inputs: Sequence[ReadoutTerm], pictures: Sequence[Points], sets: KindSets, penalty: float
) -> EncoderSpec:
    """`spec` with the kinds of `sets`, which begin with its own, and corrected by logistic regression on `inputs`.

    `inputs` must include the terms of its readout. `penalty` is on the squared weights of the standardised inputs: a
    higher one stays closer to the old readout.
    """
    with needs_extra("train"):
        from scipy.optimize import minimize
    labels = np.concatenate([each.sets for each in pictures])
    allowed = sets.allowed(labels).astype(np.float32)
    if allowed.all():
        raise InputError("there is nothing to learn from: no pixel is labelled")
    old, kinds = len(spec.kinds), len(sets.kinds)
    logits = np.hstack([each.logits for each in pictures])
    shares = np.concatenate([each.shares for each in pictures])
    outright = allowed * (allowed.sum(axis=0) == 1)
    painted = outright @ shares / shares.sum()
    shares *= 1 + (np.sqrt(_RARE_SHARE / (painted + 1e-9)).clip(1, _MOST_LIFT) - 1) @ outright
    shares[sets.labels(labels) == OBJECT] *= _OBJECT_LIFT
    weights = (shares / shares.sum()).astype(np.float32)

    # A new kind starts as a faint copy of those that it is painted over, so it has only to be told from them.
    under = softmax(logits) @ (outright[old:] * weights).T + 1e-12
    widening = np.hstack([np.eye(old), under / under.sum(axis=0)]).astype(np.float32)  # old x kinds
    offsets = np.where(np.arange(kinds) < old, 0, _NEW_START).astype(np.float32)
    starts = widening.T @ logits + offsets[:, None]

    # Where a label leaves a choice, the old readout's is held to lightly, or what was painted would spread.
    held = np.zeros_like(allowed)
    if spec.readout:
        held[:old] = softmax(np.where(allowed[:old], logits, -1e4)) * allowed[:old] * _HOLD * (allowed.sum(axis=0) > 1)

    blocks = [np.hstack(block) for block in zip(*(each.inputs for each in pictures), strict=True)]
    design = np.vstack([*blocks, np.ones((1, len(weights)), np.float32)])
    centre, scale = design[:-1].mean(axis=1, keepdims=True), design[:-1].std(axis=1, keepdims=True) + 1e-3
    # Each term has the same say, or the patch features would drown the few scores, which alone see fine detail.
    sizes = [len(block) for block in blocks]
    scale *= np.sqrt(np.repeat(sizes, sizes) / max(sizes))[:, None]
    design[:-1] -= centre
    design[:-1] /= scale
    penalties = penalty * np.where(np.arange(kinds) < old, 1, _NEW_FREEDOM)[:, None]
    total = 1 + held.sum(axis=0)

    def loss(flat: F64) -> tuple[float, F64]:
        change = flat.reshape(kinds, -1)
        posteriors = softmax(starts + change.astype(np.float32) @ design) + np.float32(1e-20)
        mass = (posteriors * allowed).sum(axis=0)
        misfit = -(weights * (np.log(mass) + (held * np.log(posteriors)).sum(axis=0))).sum(dtype=np.float64)
        errors = (posteriors * (total - allowed / mass) - held) * weights
        return float(misfit + (penalties * change**2).sum() / 2), (errors @ design.T + penalties * change).ravel()

    fitted = minimize(loss, np.zeros(kinds * len(design)), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    standard = fitted.x.reshape(kinds, -1).T
    change = standard[:-1] / scale
    bias = np.pad(spec.bias, (0, old - len(spec.bias))) @ widening + offsets + standard[-1] - (change * centre).sum(0)
    terms = []
    for term, part in zip(inputs, np.split(change, np.cumsum(sizes)[:-1]), strict=True):
        for earlier in spec.readout:
            if (earlier.output, earlier.softmax) == (term.output, term.softmax):
                matrix = np.array(earlier.weights) if earlier.weights else np.eye(len(part))
                part += matrix @ widening[: matrix.shape[1]]
        terms.append(ReadoutTerm(output=term.output, softmax=term.softmax, weights=part.tolist()))
    return spec.model_copy(update={"readout": tuple(terms), "bias": tuple(bias.tolist()), "kinds": dict(sets.kinds)})


def read_out_net(
    spec: EncoderSpec, pictures: Sequence[LabelledPicture], settings: Settings, threads: int
) -> EncoderSpec:
    """Fits a user's net to the labels. It keeps any kinds of its own, and gains those that the pictures paint."""
    spread, painted = pictures[:: -(-len(pictures) // _NET_PICTURES)], dict(spec.kinds if spec.readout else {})
    for picture in spread:
        if (listed := picture.legend) and picture.kind_mask:
            for names in (listed.names.get(number, ()) for number in np.unique(picture.kind_mask.read()).tolist()):
                # With no view of the net's own to hold to, "ground" beside "kerb" must be a kind, or all would be kerb.
                if len(names) == 1 and not (spec.readout and names[0] in CLASSES_AS_KINDS):
                    painted = declare(painted, names[0], listed.kinds[names[0]], {})
    sets = KindSets(
        painted | {name: label for name, label in CLASSES_AS_KINDS.items() if label not in painted.values()}
    )
    spec = spec if spec.readout else spec.model_copy(update={"kinds": sets.kinds})
    net, rng = Encoder(spec, threads, settings.runtime.provider), np.random.default_rng(0)
    inputs, count = [ReadoutTerm(output=KIND_LOGITS, softmax=soft) for soft in (False, True)], points_for(len(spread))
    read = (picture.read_sets(sets) for picture in tqdm(spread, "Readout", unit="picture", disable=None))
    points = [sample_points(net, inputs, bgr, labels, settings.encoder.pixels, count, rng) for bgr, labels in read]
    return fit_readout(spec, inputs, points, sets, settings.adapting.penalty if spec.readout else _NET_PENALTY)


def _bilinear(planes: F32, rows: I64, columns: I64, shape: tuple[int, ...]) -> F32:
    """Planes (Cxhxw) read bilinearly at pixels of a picture of `shape`."""
    with needs_extra("train"):
        from scipy.ndimage import map_coordinates
    cells = (np.array([rows, columns]) + 0.5) * np.divide(planes.shape[1:], shape)[:, None] - 0.5
    return np.array([map_coordinates(plane, cells, order=1, mode="nearest") for plane in planes], np.float32)
