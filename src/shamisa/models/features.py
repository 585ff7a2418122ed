"""Frozen encoders side by side, giving the vector that a head reads."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import attrs
import torch
from torch import Tensor, nn

from shamisa.data.images.tiles import TILES, cut_tiles, size_in_octaves
from shamisa.data.images.viewing import SCREEN, Size, Viewing, halve
from shamisa.inference.network import Network, pictures_at_once
from shamisa.models.frozen import Frozen, cannot_name
from shamisa.models.networks.encoder import Encoder, reads_class_tokens
from shamisa.models.networks.pooling import POOLINGS, Pool, Pooling, pool_stages, why_unnamed
from shamisa.models.tiles import Tiles
from shamisa.registry import unknown_name

# Applies a pooling to a backbone's maps in a way of its own, such as cell by cell.
ApplyPooling = Callable[[Pool, Iterable[Tensor]], Tensor]
# Takes the place of what features usually compute from some images. Quality maps are made so.
Reading = Callable[["Features", Tensor], Tensor]

_SIZES = ("screen", "native")


class Branch(Frozen):
    r"""A frozen copy of an encoder, with how it is pooled and how often the image is halved for it.

    .. math:: f(x) = [\operatorname{pool}(\operatorname{stages}(x \downarrow 2^k)) : k \in \text{halvings}]

    Args:
        encoder: An encoder, or a backbone's name. It is copied without its projector.
        pooling: A name, or a function or module from the list of maps to ``(B, D)``. The encoder's own is not used.
        halvings: One pass for each entry: 0 is the viewing size and 1 is half of it.

    Example:
        >>> branch = Branch(Encoder(nn.Conv2d(3, 4, 3)), halvings=(0, 1))
        >>> Features(branch)(torch.rand(1, 3, 32, 32)).shape  # A mean and a deviation for 4 channels, at 2 sizes.
        torch.Size([1, 16])
    """

    def __init__(self, encoder: Encoder | str, *, pooling: Pooling = "stages", halvings: Sequence[int] = (0,)) -> None:
        super().__init__()
        self.encoder = Encoder(encoder) if isinstance(encoder, str) else copy.deepcopy(encoder)
        self.encoder.projector = None
        self.pooling: Pool = POOLINGS[pooling]
        if isinstance(self.pooling, nn.Module):
            self.pooling = copy.deepcopy(self.pooling)
        self.halvings = tuple(halvings)
        self.requires_grad_(False).eval()

    def forward(self, pyramid: Sequence[Tensor], apply_pooling: ApplyPooling | None = None) -> Tensor:
        """Map images in [0, 1] at each size, ``(B, 3, H, W)`` and then halved again and again, to ``(B, D)``."""
        return torch.cat([self.read(pyramid[level], apply_pooling) for level in self.halvings], dim=1)

    def read(self, images: Tensor, apply_pooling: ApplyPooling | None = None, *, stages: int | None = None) -> Tensor:
        """Pool the backbone's maps of images in [0, 1], ``(B, 3, H, W)``: all of them, or the first ``stages``."""
        pooling = self.pooling
        maps: Iterable[Tensor]
        if reads_class_tokens(pooling):
            every_map, class_tokens = self.encoder.stages_and_class_tokens(self._as_input(images))
            maps = every_map[:stages]
            pooling = functools.partial(pooling, class_tokens=class_tokens[:stages])
        else:
            maps = self._each_map(self._as_input(images), stages)
        # Ours uses up each map as it comes. Another pooling may want to index them.
        if pooling is not pool_stages:
            maps = list(maps)
        return apply_pooling(pooling, maps) if apply_pooling else pooling(maps)

    def _as_input(self, images: Tensor) -> Tensor:
        # The type that the first layer takes, which need not be that of the later ones.
        dtype = next(self.encoder.parameters(), self.encoder.mean).dtype
        return images.to(dtype).contiguous(memory_format=torch.channels_last)

    def _each_map(self, images: Tensor, count: int | None) -> Iterable[Tensor]:
        return self.encoder.each_stage(images, count)

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing this branch, or return None if nothing does."""
        if type(self) is not Branch:
            return cannot_name(self)
        if isinstance(self.pooling, nn.Module):
            return "a model file names its pooling, which must be a function: register one with POOLINGS.add"
        return self.encoder.why_unstorable() or why_unnamed(self.pooling)

    def description(self) -> dict[str, Any]:
        """Return the names of the backbone and the pooling, and the halvings."""
        return {"backbone": self.encoder.name, "pooling": POOLINGS.name_of(self.pooling), "halvings": self.halvings}


class Features(Frozen):
    r"""Resamples a picture to its viewing size, and joins what each branch makes of it and the first one of its tiles.

    .. math:: f(x) = [\operatorname{tiles}(f_1(t_1(x)), \ldots, f_1(t_4(x))), f_1(v(x)), \ldots, f_K(v(x))]

    A subclass is used as it is, but is neither saved nor cached. For quality maps, its ``forward`` must pass a second
    argument on to ours, which then gives a row for each cell of each picture.

    Args:
        branches: One or more.
        viewing: The rule v for the size at which the whole picture is judged.
        tiles: Adds the second view, in which t is :func:`~shamisa.data.cut_tiles`. By default there is none.

    Example:
        >>> features = Features(Branch(Encoder(nn.Conv2d(3, 4, 3))), viewing=Viewing(64 * 64), tiles=Tiles(side=32))
        >>> features(torch.rand(2, 3, 320, 480)).shape  # 8 for the tiles, 2 for the size, and 8 for the whole.
        torch.Size([2, 18])
    """

    def __init__(self, *branches: Branch, viewing: Viewing = SCREEN, tiles: Tiles | None = None) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.viewing = viewing
        self.tiles = None if tiles is None else copy.deepcopy(tiles).to(self.device)
        self.eval()

    def forward(self, images: Tensor, reading: Reading | None = None) -> Tensor:
        """Map RGB images of any size, uint8 or floats in [0, 1], ``(B, 3, H, W)``, to features ``(B, D)``."""
        reading = reading or _usual_reading
        if torch.compiler.is_compiling():  # The number of pieces would fix the size of the batch.
            return reading(self, images)
        # A large batch goes through in pieces: its activations take 50 times the memory of its pixels.
        pixels_at_once = self.detail_viewing.pixels * self._pictures_at_once
        pixels_each = math.prod(self.detail_viewing.of(*images.shape[-2:]))
        pieces = images.split(max(1, pixels_at_once // pixels_each))
        return torch.cat([reading(self, piece) for piece in pieces])

    def views(self, images: Tensor) -> tuple[Tensor, ...]:
        """Give all that the networks see of images ``(B, 3, H, W)``, on the images' device.

        Returns:
            The whole pictures in [0, 1] at the viewing size, ``(B, 3, h, w)``. With tiles, there follow those,
            ``(B, 4, 3, side, side)``, and the pictures' sizes in octaves, ``(B,)``.
        """
        whole = self.viewing(images)
        return whole, *self.detail(images, whole)

    def detail(self, images: Tensor, whole: Tensor) -> tuple[Tensor, ...]:
        """Give those of the :meth:`views` that follow ``whole``."""
        if self.tiles is None:
            return ()
        tiles = cut_tiles(images, whole, side=self.tiles.side, size=self.viewing.size)
        return tiles, size_in_octaves(images, self.viewing.size)

    def of_views(self, whole: Tensor, *detail: Tensor) -> Tensor:
        """Map what :meth:`views` gives to features ``(B, D)``."""
        return self.of_pyramid(self.pyramid(whole), detail)

    def of_pyramid(
        self, pyramid: Sequence[Tensor], detail: Sequence[Tensor] = (), apply_pooling: ApplyPooling | None = None
    ) -> Tensor:
        """Map what :meth:`pyramid` and :meth:`detail` give to features ``(B, D)``."""
        of_whole = self._read_pyramid(pyramid, apply_pooling)
        if self.tiles is None:
            return of_whole
        tiles, octaves = detail
        return _join(self.tiles, of_whole, self._read_tiles(tiles, apply_pooling), octaves)

    def _read_pyramid(self, pyramid: Sequence[Tensor], apply_pooling: ApplyPooling | None = None) -> Tensor:
        return torch.cat([branch(pyramid, apply_pooling) for branch in self.branches], dim=1)

    def _read_tiles(self, tiles: Tensor, apply_pooling: ApplyPooling | None = None) -> Tensor:
        readings = self.read_as_tiles(tiles.flatten(0, 1), apply_pooling)
        return torch.unflatten(readings, 0, (-1, TILES))

    def read_as_tiles(self, images: Tensor, apply_pooling: ApplyPooling | None = None) -> Tensor:
        """Map images in [0, 1], ``(N, 3, H, W)``, to what the first branch reads in a tile, ``(N, D)``."""
        stages = None if self.tiles is None else self.tiles.stages
        return self.each_branch()[0].read(images.to(self.device), apply_pooling, stages=stages)

    @property
    def detail_viewing(self) -> Viewing:
        """The rule for the size of a quality map. With tiles, it shows an ordinary picture at their scale."""
        return self.viewing if self.tiles is None else SCREEN._replace(size=self.viewing.size)

    def pyramid(self, viewed: Tensor) -> list[Tensor]:
        """Move images ``(B, 3, H, W)`` to our device, and add their halves as often as a branch needs."""
        most_halvings = max(max(branch.halvings) for branch in self.each_branch())
        pyramid = [viewed.to(self.device)]
        for _ in range(most_halvings):
            pyramid.append(halve(pyramid[-1]))
        return pyramid

    def at_size(self, size: Size | None) -> Self:
        """Return features of the same class and weights, with another rule for small pictures.

        Args:
            size: ``screen`` enlarges them, ``native`` keeps them as they are, and None keeps the present rule.
        """
        if size is not None and size not in _SIZES:
            raise unknown_name("size", size, _SIZES)
        resized = copy.copy(self)
        resized.viewing = self.viewing._replace(size=size or self.viewing.size)
        return resized

    def each_branch(self) -> list[Branch]:
        """Return the branches, in the order of their features."""
        return [branch for branch in self.branches if isinstance(branch, Branch)]

    @property
    def device(self) -> torch.device:
        """The device of the weights. Images may be on any."""
        return self.each_branch()[0].encoder.mean.device

    def why_no_maps(self) -> str | None:
        """Say what keeps these features from being computed cell by cell, or return None if nothing does."""
        try:
            inspect.signature(self.forward).bind("images", "reading")
        except TypeError:
            return f"for a map, {type(self).__name__}.forward must take a second argument, and pass it on to Features'"
        return None

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing these features, or return None if nothing does."""
        if type(self) is not Features:
            return cannot_name(self)
        for branch in self.branches:
            reason = branch.why_unstorable() if isinstance(branch, Branch) else cannot_name(branch)
            if reason:
                return reason
        return None if self.tiles is None else self.tiles.why_unstorable()

    def description(self) -> dict[str, Any]:
        """Return each branch's description, the viewing rule and the tiles'."""
        return {
            "branches": [branch.description() for branch in self.each_branch()],
            "viewing": self.viewing._asdict(),
            "tiles": None if self.tiles is None else self.tiles.description(),
        }

    def as_network(self) -> Network:
        """Return what the runner needs. Pictures are resampled one by one, and each view then shares a pass."""
        # Only a subclass's own forward knows what it computes.
        if type(self) is not Features:
            return super().as_network()
        network = Network(
            prepare=self.views,
            forward=lambda *views: {"features": self.of_views(*views)},
            gives=("features",),
            batch_size=self._pictures_at_once,
            device=self.device,
        )
        if (tiles := self.tiles) is None:
            return network
        # Tiles have one shape, so they can share a pass even where their pictures cannot.
        return attrs.evolve(
            network,
            readers=(lambda whole: self._read_pyramid(self.pyramid(whole)), self._read_tiles),
            forward=lambda *readings: {"features": _join(tiles, *readings)},
        )

    @property
    def _pictures_at_once(self) -> int:
        # A second network is too large to gain on a core, and in bfloat16 its rounding would depend on the batch.
        if self.device.type == "cpu" and len(self.branches) > 1:
            return 1
        return pictures_at_once(self.device, self.viewing.pixels)

    def extra_repr(self) -> str:
        """Show the description in the module's repr."""
        return str(self.description())


def _join(tiles: Tiles, of_whole: Tensor, of_tiles: Tensor, octaves: Tensor) -> Tensor:
    return torch.cat([tiles(of_tiles, octaves), of_whole], dim=1)


def _usual_reading(features: Features, images: Tensor) -> Tensor:
    return features.of_views(*features.views(images))


def build_features(
    encoder: Encoder | str, *, semantic: Encoder | str | None = None, pooling: Pooling = "stages"
) -> Features:
    """Build the default features of one encoder, or of two side by side.

    Args:
        encoder: It sees pictures at the viewing size. It is an encoder, which is copied, or a backbone's name.
        semantic: A second one, which sees them at half of that size.
        pooling: For both; see :class:`Branch`.

    Returns:
        A frozen module from images ``(B, 3, H, W)`` to ``(B, D)``.

    Example:
        >>> build_features(Encoder(nn.Conv2d(3, 4, 3)))(torch.rand(1, 3, 32, 32)).shape
        torch.Size([1, 8])
    """
    branches = [Branch(encoder, pooling=pooling)]
    if semantic is not None:
        branches.append(Branch(semantic, pooling=pooling, halvings=(1,)))
    return Features(*branches)
