"""The encoder's net: the first blocks of a DINOv2 transformer, and light heads for kinds, boxes and surfaces."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyground.models.kinds import BOXED_KINDS, SHIPPED_KINDS

PATCH = 14  # pixels a token, each way
LOGIT_SCALE = 8  # logits a token, each way
HEAD_WIDTH = 64  # channels an attention head
NORM_EPSILON = 1e-6
RGB_MEAN = (0.485, 0.456, 0.406)
RGB_SPREAD = (0.229, 0.224, 0.225)
ROAD = list(SHIPPED_KINDS).index("road")  # pavement comes next
SURFACE_SHARE = 0.75  # of the say between those two, beside the kinds head's; the best on held-out pictures


def resize(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(planes, size, mode="bilinear")


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, NORM_EPSILON)
        self.qkv = nn.Linear(width, 3 * width)
        self.dense = nn.Linear(width, width)
        self.gain1 = nn.Parameter(torch.ones(width))
        self.norm2 = nn.LayerNorm(width, NORM_EPSILON)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        self.gain2 = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = torch.addcmul(tokens, self.gain1, self.dense(attended))
        return torch.addcmul(tokens, self.gain2, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))))


class Layer(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, planes: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(planes)))


class BoxHead(nn.Module):
    """For each cell of twice the token grid: each boxed kind's logit, then the log of the cells to each side."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.gather = Layer(2 * token_width, 4 * width, kernel=1)
        self.borrow = nn.Conv2d(6 * width, 4 * width, 1)
        self.near = Layer(4 * width, 4 * width, dilation=2)
        self.far = Layer(4 * width, 4 * width, dilation=5)  # a near car is over twenty tokens long
        self.unfold = nn.Conv2d(4 * width, 8 * width, 1)
        self.fine = Layer(2 * width, 2 * width)
        self.locate = nn.Conv2d(2 * width, len(BOXED_KINDS) + 4, 3, padding=1)
        self.locate.bias = nn.Parameter(torch.tensor([-4.5] * len(BOXED_KINDS) + [1.0] * 4))  # rare, and small

    def forward(self, tokens: Tensor, context: Tensor, coarse: Tensor) -> Tensor:
        planes = self.gather(tokens) + self.borrow(context)
        planes = planes + self.near(planes)
        planes = self.fine(functional.pixel_shuffle(self.unfold(planes + self.far(planes)), 2) + coarse)
        with torch.autocast("cpu", enabled=False):  # sixteen bits would place a near car's sides only to two pixels
            cells: Tensor = self.locate(planes.float())
        return cells


class Decoder(nn.Module):
    """Doubles the token grid three times, taking edges from the picture each time. Gives logits, and box cells."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.stem = Layer(3, width // 2, stride=2)
        self.fine_detail = Layer(width // 2, width, stride=2)
        self.coarse_detail = Layer(width, 2 * width, stride=2)
        self.gather = Layer(2 * token_width, 6 * width, kernel=1)
        self.scene = nn.Conv2d(6 * width, 6 * width, 1)
        self.context = Layer(6 * width, 6 * width)
        self.unfold = nn.Conv2d(6 * width, 8 * width, 1)
        self.coarse = Layer(2 * width, 2 * width)
        self.thin = nn.Conv2d(2 * width, width, 1)
        self.fine = Layer(width, width)
        self.thinnest = nn.Conv2d(width, width // 2, 1)
        self.finest = Layer(width // 2, width // 2)
        self.classify = nn.Conv2d(width // 2, len(SHIPPED_KINDS), 1)
        self.classify_coarsely = nn.Conv2d(width, len(SHIPPED_KINDS), 1)
        self.boxes = BoxHead(token_width, width)

    def forward(self, picture: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = tokens.shape[2:]
        edges = self.stem(resize(picture, (2 * LOGIT_SCALE * rows, 2 * LOGIT_SCALE * columns)))
        detail = self.fine_detail(edges)
        planes = self.gather(tokens)
        context = planes + self.context(planes + self.scene(planes.mean((2, 3), keepdim=True)))
        coarse = self.coarse(functional.pixel_shuffle(self.unfold(context), 2) + self.coarse_detail(detail))
        planes = self.fine(resize(self.thin(coarse), detail.shape[2:]) + detail)
        # The finest planes are too few to tell every kind apart, so they only correct the coarser logits.
        finest = self.finest(resize(self.thinnest(planes), edges.shape[2:]) + edges)
        logits = self.classify(finest) + resize(self.classify_coarsely(planes), edges.shape[2:])
        return logits, self.boxes(tokens, context, coarse)


class SurfaceHead(nn.Module):
    """Shares out anew what the kinds head gives to road and pavement. It cannot make anything ground."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.gather = Layer(2 * token_width, 2 * width, kernel=1)
        self.near = Layer(2 * width, 2 * width)
        self.far = Layer(2 * width, 2 * width, dilation=3)
        self.unfold = nn.Conv2d(2 * width, 4, 1)

    def odds(self, tokens: Tensor) -> Tensor:
        """Nx1xHxW, as large as the logits: the log odds of pavement against road."""
        planes = self.gather(tokens)
        planes = planes + self.near(planes)
        cells = functional.pixel_shuffle(self.unfold(planes + self.far(planes)), 2)
        return resize(cells, tuple(LOGIT_SCALE * side for side in tokens.shape[2:]))

    def forward(self, tokens: Tensor, logits: Tensor) -> Tensor:
        before, pair, after = logits.tensor_split([ROAD, ROAD + 2], 1)
        odds = pair.diff(dim=1).lerp(self.odds(tokens), SURFACE_SHARE)
        shared = pair.logsumexp(1, keepdim=True) - functional.softplus(torch.cat([odds, -odds], 1))
        return torch.cat([before, shared, after], 1)


class Network(nn.Module):
    def __init__(self, width: int, depth: int, position_grid: int, decoder_width: int) -> None:
        super().__init__()
        self.width = width
        self.middle_depth = (depth + 1) // 2  # the decoder also reads the tokens after this many blocks
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.positions = nn.Parameter(torch.zeros(1, width, position_grid, position_grid))
        self.summary = nn.Parameter(torch.zeros(1, 1, width))  # the class token
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.decoder = Decoder(width, decoder_width)
        self.surface = SurfaceHead(width, decoder_width)
        self.mean = nn.Buffer(torch.tensor(RGB_MEAN).view(1, 3, 1, 1), persistent=False)
        self.spread = nn.Buffer(torch.tensor(RGB_SPREAD).view(1, 3, 1, 1), persistent=False)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From Nx3xHxW in 0..1: logits, box cells, and the last normalised tokens, as planes."""
        picture = (rgb - self.mean) / self.spread
        patches = self.patches(picture)
        grid = patches.shape[2:]
        tokens = (patches + resize(self.positions, grid)).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.summary.expand(len(rgb), -1, -1), tokens], 1)
        taps = []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth in (self.middle_depth, len(self.blocks)):
                normalised = functional.layer_norm(tokens[:, 1:], (self.width,), eps=NORM_EPSILON)
                taps.append(torch.unflatten(normalised, 1, grid).permute(0, 3, 1, 2))
        logits, cells = self.decoder(picture, both := torch.cat([taps[0], taps[-1]], 1))
        return self.surface(both, logits), cells, taps[-1]


def from_dinov2(weights: Mapping[str, Tensor], depth: int, position_grid: int, decoder_width: int) -> Network:
    """A net whose backbone is the first `depth` blocks of a Hugging Face DINOv2 checkpoint."""
    positions = weights["embeddings.position_embeddings"].float()
    width, side = positions.shape[2], round((positions.shape[1] - 1) ** 0.5)
    planes = torch.unflatten(positions[:, 1:], 1, (side, side)).permute(0, 3, 1, 2)
    state = {
        "positions": functional.interpolate(planes, (position_grid, position_grid), mode="bicubic"),
        "summary": weights["embeddings.cls_token"] + positions[:, :1],
    }
    for kind in ("weight", "bias"):
        state[f"patches.{kind}"] = weights[f"embeddings.patch_embeddings.projection.{kind}"]
    for index in range(depth):
        ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
        for half in (1, 2):
            state[f"{ours}.gain{half}"] = weights[f"{theirs}.layer_scale{half}.lambda1"]
        for kind in ("weight", "bias"):
            for name in ("norm1", "norm2", "attention.output.dense", "mlp.fc1", "mlp.fc2"):
                state[f"{ours}.{name.rpartition('.')[2]}.{kind}"] = weights[f"{theirs}.{name}.{kind}"]
            parts = [weights[f"{theirs}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            state[f"{ours}.qkv.{kind}"] = torch.cat(parts)
    network = Network(width, depth, position_grid, decoder_width)
    network.load_state_dict(network.state_dict() | state)
    return network
