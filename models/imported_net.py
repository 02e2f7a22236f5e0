"""Making an encoder of a user's own ONNX segmentation net, by running it once to see what it gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from skyground.arrays import F32
from skyground.configs.loading import validate
from skyground.configs.settings import PRESETS, Settings
from skyground.errors import InputError, ModelError
from skyground.models.classes import CLASS_NAMES, SOLID
from skyground.models.encoder import KIND_LOGITS, Encoder, EncoderSpec, NetOutput, ReadoutTerm
from skyground.models.kinds import CLASSES_AS_KINDS, MOST_KINDS
from skyground.models.labelsets.kinds_txt import read_legend

_KNOWN_LISTS = {path.stem: path for path in PRESETS.with_name("kinds").glob("*.txt")}

Triple = float | Sequence[float]


def describe_net(
    net: Path, kinds: Path | str | None, mean: Triple, std: Triple, size: tuple[int, int] | None, settings: Settings
) -> EncoderSpec:
    """Without `kinds` its channels stay as they are, and the readout is left to be fitted."""
    names, classes = _read_channels(kinds) if kinds else ([], dict(CLASSES_AS_KINDS))
    given = {"steps": [[net]], "mean": _triple("mean", mean), "std": _triple("std", std), "size": size}
    spec = validate(EncoderSpec, given | {"kinds": classes}, net)
    encoder = Encoder(spec, provider=settings.runtime.provider)
    noise = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    try:
        tensors = encoder.run(noise, settings.encoder.pixels)
    except ModelError as error:
        raise ModelError(f"{net}: {error}; check the size that it was made for, and give it as `size`") from error
    outputs = {name: np.asarray(tensors[name]) for name in encoder.outputs}
    output, last = _find_scores(net, outputs, len(names), encoder.channels_last)
    scores = tensors[output]
    if (count := scores.shape[3 if last else 1]) < 2:  # its softmax would be 1 everywhere
        raise ModelError(f"{net} gives one channel; export it with one for each class, the background too")
    if not np.isfinite(scores).all():
        raise ModelError(f"{net} gives scores that are not finite; check `mean` and `std`")
    merged = [tuple(channel for channel, its in enumerate(names) if kind in its) for kind in classes]
    described = NetOutput(
        name=output,
        channels_last=last,
        probabilities=bool(scores.min() >= 0 and scores.max() <= 1.01),  # a quantised softmax may pass 1
        channels=tuple(merged if kinds else [(channel,) for channel in range(count)]),
    )
    return spec.model_copy(
        update={"net_output": described, "readout": (ReadoutTerm(output=KIND_LOGITS),) if kinds else ()}
    )


def _read_channels(kinds: Path | str) -> tuple[list[tuple[str, ...]], dict[str, int]]:
    """Each channel's kinds, and each kind's class. What the net calls background may be anything, and so is solid."""
    path = Path(kinds) if Path(kinds).is_file() else _KNOWN_LISTS.get(str(kinds).lower())
    if path is None:
        raise InputError(f"{kinds} is no file, and no known list of kinds: {' or '.join(sorted(_KNOWN_LISTS))}")
    listed = read_legend(path, {})
    if absent := set(range(max(listed.names))) - listed.names.keys():
        raise InputError(f"{path} has no line for channel {min(absent)}; it needs one for each, from 0")
    names = [listed.names[channel] or (CLASS_NAMES[SOLID],) for channel in sorted(listed.names)]
    every = {**CLASSES_AS_KINDS, **listed.kinds}
    classes = {name: every[name] for its in names for name in its}
    classes |= {name: label for name, label in CLASSES_AS_KINDS.items() if label not in classes.values()}
    if len(classes) > MOST_KINDS:
        raise InputError(f"{path} makes {len(classes)} kinds, over {MOST_KINDS}; give several channels one name")
    return names, classes


def _find_scores(net: Path, outputs: Mapping[str, F32], count: int, input_last: bool) -> tuple[str, bool]:
    """The first output that has scores for `count` channels, or any number if 0; and whether those come last."""
    for name, tensor in outputs.items():
        if tensor.ndim == 4 and tensor.dtype.kind == "f":
            _, first, middle, last = tensor.shape
            if not count:
                return name, input_last or last < min(first, middle)
            if count in (first, last):
                return name, input_last if first == last else count == last
    found = "; ".join(f"{name} is {each.dtype} of shape {each.shape}" for name, each in outputs.items())
    is_argmax = any(tensor.dtype.kind in "iu" for tensor in outputs.values())
    cure = "export it without its last ArgMax or quantising step" if is_argmax else "list one kind for each channel"
    raise ModelError(f"{net} gives no float scores, 1x{count or 'C'}xHxW or 1xHxWx{count or 'C'}: {found}; {cure}")


def _triple(name: str, values: Triple) -> list[float]:
    numbers = np.ravel(values)
    if len(numbers) not in (1, 3):
        raise InputError(f"`{name}` takes one number or three, not {len(numbers)}")
    if not np.abs(numbers).max() <= 2:
        raise InputError(f"`{name}` is for rgb / 255, so {values} cannot be right; divide it by 255")
    return list(np.resize(numbers, 3).tolist())
