"""MobileNetV3-Large (Howard et al., arXiv 1905.02244), the built-in models' backbone.

timm has this network too, and supplies its ImageNet weights. Ours exists because importing timm takes longer than
scoring fifty photos, and because the wide activations inside each block say more about quality than its narrow output.
Parameter names are timm's. Checkpoints hold a digest of the network's repr, so the classes keep their names too.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.models.networks.convolution import BatchNorm, convolve, convolve_vectors, drop_fold, keep_fold
from shamisa.models.networks.precision import Conversion, sparing_float32
from shamisa.runtime.kernels import Activation, is_plain_inference


class _Shape(NamedTuple):
    """One block. ``squeezed`` is the width of its squeeze-and-excite gate, or 0 if it has none."""

    kernel: int
    inner: int
    outputs: int
    stride: int
    squeezed: int


_STEM_WIDTH = 16
_STAGES: tuple[tuple[Activation, list[_Shape]], ...] = (
    ("relu", [_Shape(3, 64, 24, 2, 0), _Shape(3, 72, 24, 1, 0)]),
    ("relu", [_Shape(5, 72, 40, 2, 24), _Shape(5, 120, 40, 1, 32), _Shape(5, 120, 40, 1, 32)]),
    (
        "hardswish",
        [_Shape(3, 240, 80, 2, 0), _Shape(3, 200, 80, 1, 0), _Shape(3, 184, 80, 1, 0), _Shape(3, 184, 80, 1, 0)],
    ),
    ("hardswish", [_Shape(3, 480, 112, 1, 120), _Shape(3, 672, 112, 1, 168)]),
    ("hardswish", [_Shape(5, 672, 160, 2, 168), _Shape(5, 960, 160, 1, 240), _Shape(5, 960, 160, 1, 240)]),
)
_LAST_WIDTH = 960
# On the CPU, a batch is widened in pieces of about this many values, which stay in the cache.
_VALUES_WIDENED_AT_ONCE = 2**20
# The first blocks are limited by memory bandwidth, so compute_last_map runs them on chunks that fit in the CPU cache.
_CHUNKED_BLOCK_COUNT = 3
_PIXELS_PER_CHUNK = 2**17


def _conv(inputs: int, outputs: int, *, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False)


class _Gate(nn.Module):
    """Squeeze and excite: scales each channel by what the whole map's means say."""

    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(width, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        means = x.mean((2, 3)).unsqueeze(1)
        squeezed = convolve_vectors(means, self.conv_reduce).relu()
        gate = F.hardsigmoid(convolve_vectors(squeezed, self.conv_expand))
        return x * gate.view(-1, x.shape[1], 1, 1)


class _Separable(nn.Module):
    """The first block. Like the others, it returns its output and its inner activations."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = _conv(width, width, kernel=3, groups=width)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv_pw = _conv(width, width)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        inner = convolve(x, self.conv_dw, self.bn1, "relu")
        output = convolve(inner, self.conv_pw, self.bn2)
        return output.add_(x), inner


class _InvertedResidual(nn.Module):
    """Widens, filters each channel alone, and narrows again, unless no other block follows."""

    def __init__(self, inputs: int, shape: _Shape, activation: Activation) -> None:
        super().__init__()
        self.conv_pw = _conv(inputs, shape.inner)
        self.bn1 = nn.BatchNorm2d(shape.inner)
        self.conv_dw = _conv(shape.inner, shape.inner, kernel=shape.kernel, stride=shape.stride, groups=shape.inner)
        self.bn2 = nn.BatchNorm2d(shape.inner)
        self.se = _Gate(shape.inner, shape.squeezed) if shape.squeezed else nn.Identity()
        self.conv_pwl = _conv(shape.inner, shape.outputs)
        self.bn3 = nn.BatchNorm2d(shape.outputs)
        self.activation = activation
        self.residual = shape.stride == 1 and inputs == shape.outputs

    def forward(self, x: Tensor, is_last: bool = False) -> tuple[Tensor, Tensor]:
        filtered = [self._widen_and_filter(piece) for piece in self._pieces(x)]
        inner = filtered[0] if len(filtered) == 1 else torch.cat(filtered)
        if is_last:
            return inner, inner
        output = convolve(self.se(inner), self.conv_pwl, self.bn3)
        if self.residual:
            output.add_(x)
        return output, inner

    def _widen_and_filter(self, x: Tensor) -> Tensor:
        wide = convolve(x, self.conv_pw, self.bn1, self.activation)
        return convolve(wide, self.conv_dw, self.bn2, self.activation)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        if self.bn1.training or self.bn2.training or not is_plain_inference(x):
            return [x]
        _, _, height, width = x.shape
        at_once = max(1, _VALUES_WIDENED_AT_ONCE // (self.conv_pw.out_channels * height * width))
        # Joining the pieces is a pass too, which a nearly small enough batch does not repay.
        return torch.split(x, at_once) if len(x) > 2 * at_once else [x]


class _Widen(nn.Module):
    """The last layer, whose output is its inner activations too."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = _conv(inputs, outputs)
        self.bn1 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        output = convolve(x, self.conv, self.bn1, "hardswish")
        return output, output


class _Outputs(nn.Module):
    """A stage without its inner activations."""

    def __init__(self, *blocks: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x, _ = block(x)
        return x


class MobileNet(nn.Module):
    """Maps normalised images ``(B, 3, H, W)`` to 16 maps: each block's depthwise activations, then the last layer."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = _conv(3, _STEM_WIDTH, kernel=3, stride=2)
        self.bn1 = nn.BatchNorm2d(_STEM_WIDTH)
        self.blocks = nn.Sequential(nn.Sequential(_Separable(_STEM_WIDTH)))
        width = _STEM_WIDTH
        for activation, shapes in _STAGES:
            stage = nn.Sequential()
            for shape in shapes:
                stage.append(_InvertedResidual(width, shape, activation))
                width = shape.outputs
            self.blocks.append(stage)
        self.blocks.append(nn.Sequential(_Widen(width, _LAST_WIDTH)))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Compute all the maps, each ``(B, C, H, W)``."""
        return list(self.each_map(images))

    def each_map(self, images: Tensor, count: int | None = None) -> Iterator[Tensor]:
        """Compute each map, or each of the first ``count``, only when it is asked for."""
        x = self._apply_stem(images)
        blocks = self._list_blocks()[:count]
        for block in blocks:
            can_stop_early = block is blocks[-1] and isinstance(block, _InvertedResidual)
            x, inner = block(x, is_last=True) if can_stop_early else block(x)
            yield inner

    def compute_last_map(self, images: Tensor) -> Tensor:
        """Compute only the last map, for inference on the CPU. Batch normalisation must be in evaluation mode."""
        blocks = self._list_blocks()
        first_blocks = _Outputs(*blocks[:_CHUNKED_BLOCK_COUNT])
        later_blocks = _Outputs(*blocks[_CHUNKED_BLOCK_COUNT:])
        _, _, height, width = images.shape
        chunks = torch.split(images, max(1, _PIXELS_PER_CHUNK // (height * width)))
        return later_blocks.forward(torch.cat([first_blocks(self._apply_stem(chunk)) for chunk in chunks]))

    def prepare_for_many(self) -> None:
        """Fold every normalisation into its convolution once, not at each call, until the network is next trained."""
        for conv, norm in self._normalized_convolutions():
            keep_fold(conv, norm)

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Training undoes :meth:`prepare_for_many`."""
        if mode:
            for conv, _ in self._normalized_convolutions():
                drop_fold(conv)
        return super().train(mode)

    def as_sequence(self) -> list[nn.Module]:
        """Return the stem and the seven stages, as modules that feed one another. They share this network's weights."""
        stem = nn.Sequential(self.conv_stem, self.bn1, nn.Hardswish())
        stages = [_Outputs(*stage.children()) for stage in self.blocks]
        return [stem, *stages]

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        """Convert the weights, as ``to`` asks. The first stages and the normalisations never become half precision.

        The first stages measure faint grain on top of the picture's brightness. Rounding their weights shifts all that
        follows one way, and a score ten times as far as rounding all the others does.
        """
        first_stages = {self.conv_stem, *self.blocks[0].modules(), *self.blocks[1].modules()}
        for module in self.modules() if recurse else [self]:
            is_spared = module in first_stages or isinstance(module, BatchNorm)
            nn.Module._apply(module, sparing_float32(fn) if is_spared else fn, recurse=False)
        return self

    def _apply_stem(self, images: Tensor) -> Tensor:
        return convolve(images.contiguous(memory_format=torch.channels_last), self.conv_stem, self.bn1, "hardswish")

    def _list_blocks(self) -> list[nn.Module]:
        return [block for stage in self.blocks for block in stage.children()]

    def _normalized_convolutions(self) -> Iterator[tuple[nn.Conv2d, BatchNorm]]:
        for block in self.modules():
            for conv, norm in itertools.pairwise(block.children()):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNorm):
                    yield conv, norm
