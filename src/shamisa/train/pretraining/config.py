"""The settings of a pre-training run. Every default is the value in SHAMISA's released configuration."""

from typing import Any, Literal, get_args

import attrs
from attrs import field, frozen
from attrs.validators import ge, gt, le, optional
from torch import nn

from shamisa.distortions import PAPER_DISTORTIONS, Distortion
from shamisa.distortions.compose import resolve_distortions
from shamisa.losses import GraphVICReg

VIEWS_OF_A_PHOTO = 2
"""A photo gives two consecutive views: a crop at full size, and one at half size."""

Rival = Literal["vicreg", "arniqa", "contrique"]
"""The earlier methods that SHAMISA is compared with."""

Method = Literal["shamisa", "slide", Rival]
"""The ways to pre-train."""


def _count(default: int, least: int = 1) -> Any:
    return field(default=default, validator=ge(least))


def _positive(default: float) -> Any:
    return field(default=default, validator=gt(0))


def _weight(default: float) -> Any:
    return field(default=default, validator=ge(0))


def _share(default: float) -> Any:
    return field(default=default, validator=[ge(0), le(1)])


def _known_distortions(section: object, attribute: object, distortions: tuple[str | Distortion, ...]) -> None:
    resolve_distortions(distortions)


@frozen(kw_only=True)
class DataConfig:
    """The clean views of a batch. Each photo is cropped at full and at half size.

    Attributes:
        crop: The side of a crop in pixels, 16 or more.
        items: The groups of photos in a batch. Each has its own compositions.
        photos: The photos in each item.
    """

    crop: int = _count(224, least=16)
    items: int = _count(2)
    photos: int = _count(3)


@frozen(kw_only=True)
class EngineConfig:
    """The arguments of :class:`~shamisa.distortions.Composer`. Local damage uses only ``distortions``.

    Attributes:
        distortions: Names or objects to draw from. A composition takes at most one from each family.
        compositions: The compositions of each item.
        levels: The severities drawn for a composition's varying distortion.
        longest: The most distortions in a composition.
        spread: Severities are ``min(|n|, 1)`` with ``n ~ Normal(0, spread)``.
        uniform: Draw severities uniformly from 0 to 1 instead.
        discrete: Round severities to the five levels.
        shuffle: Apply the families in random order, not as listed.
        clean_share: With a number, damaged views have no clean ones beside them, and that share of the items stays
            clean instead.
    """

    distortions: tuple[str | Distortion, ...] = field(default=PAPER_DISTORTIONS, validator=_known_distortions)
    compositions: int = _count(4)
    levels: int = _count(5)
    longest: int = _count(7)
    spread: float = _positive(0.625)
    uniform: bool = False
    discrete: bool = False
    shuffle: bool = True
    clean_share: float | None = field(default=None, validator=optional([ge(0), le(1)]))


@frozen(kw_only=True)
class LocalConfig:
    """Damage inside boxes, drawn by :class:`~shamisa.distortions.LocalComposer`.

    Attributes:
        enabled: Whether batches come from that composer. Each view is then damaged once, and none is clean.
        per_kind: Consecutive images that share a kind of distortion.
        local_share: The chance that a localizable distortion is confined to a box.
        area: The range of a box's area share, within (0, 1].
        severity: The range of severities, within [0, 1].
        boxes: The most boxes in an image, each with a different distortion.
        multiple_share: The chance that a boxed image has more than one box.
    """

    enabled: bool = False
    per_kind: int = _count(4)
    local_share: float = _share(0.75)
    area: tuple[float, float] = (0.15, 0.85)
    severity: tuple[float, float] = (0.25, 1.0)
    boxes: int = _count(3)
    multiple_share: float = _share(0.15)


@frozen(kw_only=True)
class ModelConfig:
    """The encoder and its projector.

    Attributes:
        backbone: A registered backbone's name, one of timm's, or a module.
        pretrained: Whether a named backbone gets its published weights. For a module, false says that its weights are
            random.
        keep_pretrained: When training ends, a pretrained backbone's weights move this far back to where they started.
            That keeps most of the gain on synthetic damage, and what ImageNet taught about real photos.
        projector_hidden: The width of the projector's hidden layer.
        projector_outputs: The width of z.
        projector_batch_norm: Whether the projector's hidden layer is normalised over the batch.
    """

    backbone: str | nn.Module = "resnet50.tv_in1k"
    pretrained: bool = True
    keep_pretrained: float = _share(0.0)
    projector_hidden: int = _count(3072)
    projector_outputs: int = _count(768)
    projector_batch_norm: bool = False


@frozen(kw_only=True)
class GraphFactors:
    """Each graph's factor c, by which its weights are multiplied. Zero leaves the graph out.

    Attributes:
        rd: For G_rd, which links a clean view and its distorted versions.
        dd: For G_dd, which links rows of one composition.
        rr: For G_rr, which links clean rows.
        s: For G_s, which links rows of one composition, level and scale.
        k: For G_k, which links nearest neighbours in h.
        o: For G_o, which links rows that agree on their prototypes.
        same_type: For the graph that links distorted rows of one kind.
        local: For the graph that links rows of one kind by their gaps in severity and in damaged share.
    """

    rd: float = _weight(0.8039)
    dd: float = _weight(0.1790)
    rr: float = _weight(0.5766)
    s: float = _weight(0.6011)
    k: float = _weight(0.2087)
    o: float = _weight(0.3670)
    same_type: float = _weight(0.0)
    local: float = _weight(0.0)

    def used(self) -> dict[str, float]:
        """Return the factors above 0 by name, in the order in which the merger gets their graphs."""
        return {name: factor for name, factor in attrs.asdict(self).items() if factor}


@frozen(kw_only=True)
class GraphConfig:
    """The relation graphs, and how they are merged.

    Attributes:
        factors: Which graphs are used, and how strongly.
        kernel: Turns a gap u into a weight: ``exp(-kappa * u)``, or ``1 / (1 + u)``.
        kappa: How fast the exponential kernel falls.
        dd_edges: How many of G_dd's heaviest entries are kept.
        neighbours: How many neighbours each row has in G_k.
        binary: Set every weight above 0 in the recipe's graphs to 1, before the factor.
        detach: Let no gradient reach h through a graph.
        merger: A hypernetwork's weighted sum, the plain average, a learnable adjacency, or a module.
        train_merger: Whether the hypernetwork trains. The adjacency always does, as does a module that is not frozen.
        merger_penalty: The weight of a trained merger's penalty.
    """

    factors: GraphFactors = GraphFactors()
    kernel: Literal["exponential", "reciprocal"] = "exponential"
    kappa: float = _weight(3.0)
    dd_edges: int = _count(4096)
    neighbours: int = _count(31)
    binary: bool = False
    detach: bool = False
    merger: Literal["hypernetwork", "fixed", "adjacency"] | nn.Module = "hypernetwork"
    train_merger: bool = False
    merger_penalty: float = _weight(0.0)


@frozen(kw_only=True)
class TransportConfig:
    """The prototypes, which give G_o and the transport term.

    Attributes:
        prototypes: How many there are, 2 or more.
        temperature: Divides their logits before the softmax.
        epsilon: The entropy's weight in the balanced assignment.
        rounds: Sinkhorn's iterations.
        edges_per_row: G_o keeps this many entries for each row of the batch.
        by_row: Keep each row's largest entries instead of the matrix's.
    """

    prototypes: int = _count(32, least=2)
    temperature: float = _positive(0.1)
    epsilon: float = _positive(0.05)
    rounds: int = _count(6)
    edges_per_row: int = _count(8)
    by_row: bool = False


@frozen(kw_only=True)
class SlideConfig:
    """The objective of the slide method.

    Attributes:
        gamma: Rows of one kind are ignored if their damaged shares differ by more. 1 turns that off.
        temperature: Divides the cosines between queries and keys.
        momentum: The share of its weights that the momentum encoder keeps at each step.
    """

    gamma: float = _weight(0.3)
    temperature: float = _positive(0.2)
    momentum: float = _share(0.99)


@frozen(kw_only=True)
class RivalConfig:
    """The objectives of the vicreg, arniqa and contrique methods. The defaults are their papers'.

    Attributes:
        invariance: VICReg's weight on the mean squared difference within a pair.
        variance: VICReg's weight on the variance term.
        covariance: VICReg's weight on the covariance term.
        temperature: Divides the cosines in ARNIQA's and CONTRIQUE's contrast.
    """

    invariance: float = _weight(25.0)
    variance: float = _weight(25.0)
    covariance: float = _weight(1.0)
    temperature: float = _positive(0.1)


@frozen(kw_only=True)
class OptimizerConfig:
    """The optimizer and its schedule.

    Attributes:
        kind: SGD with momentum, or AdamW.
        rate: The backbone's highest learning rate.
        final_rate: Where that rate ends, after falling along a cosine.
        head_factor: The projector, the prototypes and the hypernetwork learn this many times as fast as the backbone.
        momentum: SGD's momentum, or AdamW's first beta.
        weight_decay: The optimizer's weight decay, on all parameters.
        warmup: The share of the steps over which the rate first rises.
    """

    kind: Literal["sgd", "adamw"] = "sgd"
    rate: float = _positive(1.5e-3)
    final_rate: float = _weight(1e-6)
    head_factor: float = _positive(1.0)
    momentum: float = _share(0.9)
    weight_decay: float = _weight(1e-4)
    warmup: float = _share(0.0)


@frozen(kw_only=True)
class Config:
    """Everything that decides a run's weights. It is frozen: :func:`override` gives a changed copy.

    The defaults are SHAMISA's released configuration, which is ``PRESETS["paper"]``.

    Attributes:
        method: SHAMISA's graph-weighted VICReg, SLIDE's contrast, which needs ``local.enabled``, or a rival.
            :func:`as_rival` also gives a rival its own kind of batch.
        steps: How many updates the run makes.
        seed: Draws the batches and the new weights.
        data: The clean views of a batch.
        engine: The compositions of distortions.
        local: Damage inside boxes, in place of compositions.
        model: The encoder and its projector.
        graphs: The relation graphs and their merger.
        transport: The prototypes.
        loss: The weights of SHAMISA's terms.
        slide: The objective of the slide method.
        rival: The objectives of the rivals.
        optimizer: The optimizer and its schedule.

    Example:
        >>> config = Config(steps=1000)
        >>> config.steps, config.data.crop, config.batch_size
        (1000, 224, 252)
    """

    method: Method = "shamisa"
    steps: int = _count(70_000)
    seed: int = _count(0, least=0)
    data: DataConfig = DataConfig()
    engine: EngineConfig = EngineConfig()
    local: LocalConfig = LocalConfig()
    model: ModelConfig = ModelConfig()
    graphs: GraphConfig = GraphConfig()
    transport: TransportConfig = TransportConfig()
    loss: GraphVICReg = field(factory=GraphVICReg)
    slide: SlideConfig = SlideConfig()
    rival: RivalConfig = RivalConfig()
    optimizer: OptimizerConfig = OptimizerConfig()

    def __attrs_post_init__(self) -> None:
        if self.method == "slide" and not self.local.enabled:
            raise ValueError("the slide method needs local.enabled = true")
        if self.method in get_args(Rival) and self.local.enabled:
            raise ValueError(
                f"the {self.method} method pairs crops by their composition, so local.enabled must be false"
            )
        if self.method == "arniqa" and self.data.photos < 2:
            raise ValueError("the arniqa method pairs different photos, so data.photos must be 2 or more")
        if self.method == "contrique" and not (self.engine.longest == 1 and self.engine.discrete):
            raise ValueError(
                "a class of the contrique method is one distortion at one of five levels, so it needs "
                "engine.longest = 1 and engine.discrete = true, as its presets have"
            )

    @property
    def takes(self) -> int:
        """How often each photo is cropped at its two scales. VICReg's pairs are two crops of one photo."""
        return 2 if self.method == "vicreg" else 1

    @property
    def batch_size(self) -> int:
        """N, the number of images in a batch over all processes."""
        views = self.data.items * self.data.photos * self.takes * VIEWS_OF_A_PHOTO
        if self.local.enabled:
            return views
        clean = views if self.engine.clean_share is None else 0
        return clean + views * self.engine.compositions * self.engine.levels
