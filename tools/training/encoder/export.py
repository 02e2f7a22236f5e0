"""Writes a trained net as a chain of ONNX stages with 8-bit matrix products.

The graphs are built node by node: tracing yields many more nodes, and onnxruntime fuses few of them.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from skyground.tools.training.encoder import network as net
from skyground.tools.training.encoder.network import Block, BoxHead, Decoder, Layer, Network, SurfaceHead

STAGES = ("backbone-1.onnx", "backbone-2.onnx", "backbone-3.onnx", "backbone-4.onnx", "head.onnx")
FUSED = "com.microsoft"
# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which full-range weights can saturate.
WEIGHT_LIMIT = 63

_FLOAT = onnx.TensorProto.FLOAT
_TYPES = dict.fromkeys(("kept", "places"), onnx.TensorProto.INT64)

Shapes = Mapping[str, Sequence[int | str]]
Peaks = Mapping[nn.Module, Tensor]


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | Tensor | list[int], output: str = "", **attributes: Any) -> str:
        """Appends a node and returns its output's name. Inputs other than names become constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def save(self, path: Path, inputs: Shapes, outputs: Shapes) -> None:
        def described(shapes: Shapes) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(name, _TYPES.get(name, _FLOAT), shapes[name]) for name in shapes]

        graph = helper.make_graph(self._nodes, path.stem, described(inputs), described(outputs), self._constants)
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        onnx.save(helper.make_model(graph, opset_imports=operator_sets, ir_version=8), path)

    def _constant(self, value: Tensor | list[int]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value.detach().cpu().numpy()
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name


def _product(graph: Graph, tokens: str, weight: Tensor, bias: Tensor) -> str:
    step = weight.abs().amax(1).clamp(min=1e-12) / WEIGHT_LIMIT
    whole = (weight / step[:, None]).round().to(torch.int8).T
    return graph.add("DynamicQuantizeMatMul", tokens, whole, step, "", bias, domain=FUSED)


def _balance(linear: nn.Linear, peaks: Peaks) -> Tensor:
    """What to divide each input channel by, so that a few loud ones do not use up the input's eight bits."""
    return (peaks[linear].clamp(min=1e-3) / linear.weight.abs().amax(0).clamp(min=1e-5)).sqrt()


def _normalise(graph: Graph, tokens: str, gain: Tensor, bias: Tensor) -> str:
    return graph.add("LayerNormalization", tokens, gain, bias, epsilon=net.NORM_EPSILON)


def _attend(graph: Graph, tokens: str, block: Block, peaks: Peaks) -> str:
    width = len(block.gain1)
    before, after = _balance(block.qkv, peaks), _balance(block.dense, peaks)
    normal = _normalise(graph, tokens, block.norm1.weight / before, block.norm1.bias / before)
    divisor = torch.cat([after.new_ones(2 * width), after])  # scaling the values scales what attention returns
    weights, biases = block.qkv.weight * before / divisor[:, None], block.qkv.bias / divisor
    parts = [_product(graph, normal, *part) for part in zip(weights.chunk(3), biases.chunk(3), strict=True)]
    attended = graph.add("MultiHeadAttention", *parts, num_heads=width // net.HEAD_WIDTH, domain=FUSED)
    weight, bias = block.dense.weight * after * block.gain1[:, None], block.dense.bias * block.gain1
    return graph.add("Add", tokens, _product(graph, attended, weight, bias))


def _transform(graph: Graph, tokens: str, block: Block, peaks: Peaks) -> str:
    before = _balance(block.fc1, peaks)
    normal = _normalise(graph, tokens, block.norm2.weight / before, block.norm2.bias / before)
    wide = graph.add("Gelu", _product(graph, normal, block.fc1.weight * before, block.fc1.bias), domain=FUSED)
    narrow = _product(graph, wide, block.fc2.weight * block.gain2[:, None], block.fc2.bias * block.gain2)
    return graph.add("Add", tokens, narrow)


def _conv(graph: Graph, planes: str, conv: nn.Conv2d) -> str:
    assert conv.bias is not None
    inputs = planes, conv.weight, conv.bias
    return graph.add("Conv", *inputs, strides=conv.stride, pads=conv.padding * 2, dilations=conv.dilation)


def _layer(graph: Graph, planes: str, layer: Layer) -> str:
    return graph.add("Relu", _conv(graph, planes, nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)))


def _picture(graph: Graph, network: Network) -> str:
    return graph.add("Mul", graph.add("Sub", "rgb", network.mean), 1 / network.spread)


def _embed(graph: Graph, network: Network) -> str:
    patches = _conv(graph, _picture(graph, network), network.patches)
    positions = graph.add("Resize", network.positions, "", "", graph.add("Shape", patches), mode="linear")
    flat = graph.add("Reshape", graph.add("Add", patches, positions), [1, network.width, -1])
    kept = graph.add("Gather", graph.add("Transpose", flat, perm=[0, 2, 1]), "kept", axis=1)
    return graph.add("Concat", network.summary, kept, axis=1)


def _tap(graph: Graph, tokens: str, width: int, output: str) -> str:
    """Normalised tokens as planes, without the class token."""
    shape = graph.add("Div", graph.add("Shape", "rgb", start=2), [net.PATCH] * 2)
    normal = _normalise(graph, graph.add("Slice", tokens, [1], [2**31], [1]), torch.ones(width), torch.zeros(width))
    flat = graph.add("Transpose", graph.add("Gather", normal, "places", axis=1), perm=[0, 2, 1])
    return graph.add("Reshape", flat, graph.add("Concat", [1, width], shape, axis=0), output=output)


def _doubled(graph: Graph, planes: str) -> str:
    return graph.add("Resize", planes, "", torch.tensor([1.0, 1, 2, 2]), mode="linear")


def _unfolded(graph: Graph, planes: str, conv: nn.Conv2d) -> str:
    return graph.add("DepthToSpace", _conv(graph, planes, conv), blocksize=2, mode="CRD")


def _locate(graph: Graph, tokens: str, context: str, coarse: str, head: BoxHead) -> None:
    planes = graph.add("Add", _layer(graph, tokens, head.gather), _conv(graph, context, head.borrow))
    for layer in (head.near, head.far):
        planes = graph.add("Add", planes, _layer(graph, planes, layer))
    planes = _layer(graph, graph.add("Add", _unfolded(graph, planes, head.unfold), coarse), head.fine)
    graph.add("Identity", _conv(graph, planes, head.locate), output="boxes")


def _share_out(graph: Graph, tokens: str, logits: str, head: SurfaceHead) -> None:
    def part(planes: str, start: int, stop: int) -> str:
        return graph.add("Slice", planes, [start], [stop], [1])

    road = part(logits, net.ROAD, net.ROAD + 1)
    given = graph.add("Sub", part(logits, net.ROAD + 1, net.ROAD + 2), road)
    planes = _layer(graph, tokens, head.gather)
    for layer in (head.near, head.far):
        planes = graph.add("Add", planes, _layer(graph, planes, layer))
    own = graph.add("Resize", _unfolded(graph, planes, head.unfold), "", torch.tensor([1.0, 1, 4, 4]), mode="linear")
    odds = graph.add("Add", given, graph.add("Mul", graph.add("Sub", own, given), torch.tensor(net.SURFACE_SHARE)))
    road = graph.add("Sub", graph.add("Add", road, graph.add("Softplus", given)), graph.add("Softplus", odds))
    parts = part(logits, 0, net.ROAD), road, graph.add("Add", road, odds), part(logits, net.ROAD + 2, 2**31)
    graph.add("Concat", *parts, axis=1, output="logits")


def _decode(graph: Graph, picture: str, decoder: Decoder, surface: SurfaceHead) -> None:
    sides = graph.add("Mul", graph.add("Shape", "tokens", start=2), [2 * net.LOGIT_SCALE] * 2)
    sized = graph.add("Resize", picture, "", "", graph.add("Concat", [1, 3], sides, axis=0), mode="linear")
    edges = _layer(graph, sized, decoder.stem)
    detail = _layer(graph, edges, decoder.fine_detail)
    tokens = graph.add("Concat", "middle", "tokens", axis=1)
    planes = _layer(graph, tokens, decoder.gather)
    scene = _conv(graph, graph.add("GlobalAveragePool", planes), decoder.scene)
    context = graph.add("Add", planes, _layer(graph, graph.add("Add", planes, scene), decoder.context))
    planes = graph.add("Add", _unfolded(graph, context, decoder.unfold), _layer(graph, detail, decoder.coarse_detail))
    coarse = _layer(graph, planes, decoder.coarse)
    _locate(graph, tokens, context, coarse, decoder.boxes)
    planes = _layer(graph, graph.add("Add", _doubled(graph, _conv(graph, coarse, decoder.thin)), detail), decoder.fine)
    finest = graph.add("Add", _doubled(graph, _conv(graph, planes, decoder.thinnest)), edges)
    correction = _conv(graph, _layer(graph, finest, decoder.finest), decoder.classify)
    logits = graph.add("Add", correction, _doubled(graph, _conv(graph, planes, decoder.classify_coarsely)))
    _share_out(graph, tokens, logits, surface)


def _input_peaks(network: Network, rgb: Tensor) -> Peaks:
    peaks: dict[nn.Module, Tensor] = {}

    def record(part: nn.Module, inputs: tuple[Tensor]) -> None:
        if isinstance(part, nn.Linear):
            peaks[part] = inputs[0].abs().amax((0, 1))

    with nn.modules.module.register_module_forward_pre_hook(record):
        network(rgb)
    return peaks


@torch.no_grad()
def export(network: Network, typical_rgb: Tensor, folder: Path) -> None:
    """`typical_rgb` is a batch of pictures, which shows the range of each channel inside the net."""
    peaks = _input_peaks(network.eval(), typical_rgb)
    halves = [(half, block) for block in network.blocks if isinstance(block, Block) for half in (_attend, _transform)]
    middle = 2 * network.middle_depth
    # Four parts of about equal cost, where the last shares its frame with the head.
    cuts = (0, middle // 2, middle, middle + round(0.6 * (len(halves) - middle)), len(halves))
    taps = {middle: "middle", len(halves): "tokens"}
    rgb: Shapes = {"rgb": (1, 3, "height", "width")}
    planes = 1, network.width, "rows", "columns"
    folder.mkdir(parents=True, exist_ok=True)

    inputs: Shapes = {**rgb, "kept": ("kept_count",)}
    for number, (start, stop) in enumerate(pairwise(cuts), 1):
        graph = Graph()
        tokens = f"hidden_{number - 1}" if start else _embed(graph, network)
        for half, block in halves[start:stop]:
            tokens = half(graph, tokens, block, peaks)
        hidden: Shapes = {graph.add("Identity", tokens, output=f"hidden_{number}"): (1, "count", network.width)}
        tapped: Shapes = {_tap(graph, tokens, network.width, taps[stop]): planes} if stop in taps else {}
        inputs = {**inputs, "places": ("grid_count",)} if tapped else inputs
        graph.save(folder / STAGES[number - 1], inputs, {**hidden, **tapped})
        inputs = {**rgb, **hidden}

    graph = Graph()
    _decode(graph, _picture(graph, network), network.decoder, network.surface)
    made: Shapes = {"logits": (1, "kinds", "logit_rows", "logit_columns"), "boxes": (1, "parts", "down", "across")}
    graph.save(folder / STAGES[-1], {**rgb, **dict.fromkeys(taps.values(), planes)}, made)
