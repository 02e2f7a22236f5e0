"""Fitting the encoder's linear readout: for a user's own net, or as a correction for a user's own camera."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from skyground.arrays import F32, F64, I64, U8
from skyground.errors import InputError, ModelError, needs_extra
from skyground.models.classes import CLASS_COUNT, SOLID, UNKNOWN, VERTICAL
from skyground.models.encoder import Encoder, EncoderSpec, Term, softmax

_POINTS_A_PICTURE = 1500
_MOST_POINTS = 150_000
_HOLD = 0.3

# The classes that each label allows.
_ALLOWED = np.ones((256, CLASS_COUNT), np.float32)
_ALLOWED[:CLASS_COUNT] = np.eye(CLASS_COUNT)
_ALLOWED[VERTICAL, :SOLID] = 0


def fit_readout(
    encoder: Encoder, inputs: Sequence[Term], pictures: Iterable[tuple[U8, U8]], count: int, pixels: int, penalty: float
) -> EncoderSpec:
    """The encoder's spec with terms added for `inputs`, fitted by logistic regression to what its readout has wrong.

    `count` is the number of `pictures`. `penalty` is on the squared weights of the standardised inputs: a higher one
    stays closer to the old readout.
    """
    with needs_extra("train"):
        from scipy.optimize import minimize
    rng, points = np.random.default_rng(0), min(_POINTS_A_PICTURE, _MOST_POINTS // count + 1)
    samples = [_sample(encoder, inputs, encoder.run(bgr, pixels), labels, points, rng) for bgr, labels in pictures]
    labels = np.concatenate([sample[2] for sample in samples])
    if (labels == UNKNOWN).all():
        raise InputError("there is nothing to learn from: no pixel is labelled")
    starts = np.hstack([sample[1] for sample in samples])
    blocks = [np.hstack(block) for block in zip(*(sample[0] for sample in samples), strict=True)]
    values, allowed = np.vstack(blocks), _ALLOWED[labels].T
    # Unlabelled points are held, lightly, to the old posteriors, so that painting one class does not spread it.
    held = np.where(labels == UNKNOWN, _HOLD * softmax(starts), 0).astype(np.float32) * bool(encoder.spec.readout)
    centre, scale = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True) + 1e-3
    design = np.vstack([(values - centre) / scale, np.ones((1, len(labels)), np.float32)])

    def loss(flat: F64) -> tuple[float, F64]:
        weights = flat.reshape(CLASS_COUNT, -1)
        posteriors = softmax(starts + weights.astype(np.float32) @ design)
        mass = (posteriors * allowed).sum(axis=0) + 1e-12
        misfit = -(np.log(mass) + (held * np.log(posteriors + 1e-12)).sum(axis=0)).mean(dtype=np.float64)
        errors = posteriors * (1 + held.sum(axis=0) - allowed / mass) - held
        slope = errors @ design.T / len(labels) + penalty * weights
        return float(misfit + penalty / 2 * (weights**2).sum()), slope.ravel()

    fitted = minimize(loss, np.zeros(CLASS_COUNT * len(design)), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    standard = fitted.x.reshape(CLASS_COUNT, -1).T
    weights = standard[:-1] / scale
    bias = encoder.spec.bias + standard[-1] - (weights * centre).sum(axis=0)
    parts = np.split(weights, np.cumsum([len(block) for block in blocks[:-1]], dtype=int))
    terms = [
        Term(output=term.output, softmax=term.softmax, weights=part.tolist())
        for term, part in zip(inputs, parts, strict=True)
    ]
    return encoder.spec.model_copy(update={"readout": (*encoder.spec.readout, *terms), "bias": tuple(bias.tolist())})


def _sample(
    encoder: Encoder,
    inputs: Sequence[Term],
    tensors: Mapping[str, F32],
    labels: U8,
    points: int,
    rng: np.random.Generator,
) -> tuple[list[F32], F32, U8]:
    """At random points: each input (CxP), the present log posteriors (5xP), and the labels (P)."""
    for term in inputs:
        tensor = tensors[term.output]
        if tensor.ndim != 4 or tensor.dtype != np.float32:
            found = f"{tensor.dtype} of shape {tensor.shape}"
            raise ModelError(f"the net's output {term.output!r} must be float32 scores, 1xCxHxW, not {found}")
    rows, columns = np.divmod(rng.integers(0, labels.size, points), labels.shape[1])
    starts = np.zeros((CLASS_COUNT, len(rows)), np.float32)
    if encoder.spec.readout:
        starts = np.log(_at(encoder.posteriors(tensors), rows, columns, labels.shape) + 1e-9)
    return [_at(term.inputs(tensors), rows, columns, labels.shape) for term in inputs], starts, labels[rows, columns]


def _at(planes: F32, rows: I64, columns: I64, shape: tuple[int, ...]) -> F32:
    """Planes (Cxhxw) read bilinearly at pixels of a picture of `shape`."""
    y, x = (
        np.clip((at + 0.5) * cells / size - 0.5, 0, cells - 1)
        for at, cells, size in zip((rows, columns), planes.shape[1:], shape, strict=True)
    )
    (top, bottom), (left, right) = ((np.floor(at).astype(int), np.ceil(at).astype(int)) for at in (y, x))
    upper, lower = (planes[:, row, left] * (1 - x + left) + planes[:, row, right] * (x - left) for row in (top, bottom))
    return np.asarray(upper * (1 - y + top) + lower * (y - top), np.float32)
