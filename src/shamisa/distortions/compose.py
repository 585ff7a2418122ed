"""Drawing a batch's compositions. A plan is frozen, printable and replayable, and touches no pixel."""

from collections.abc import Iterable

import attrs
import numpy as np

from shamisa.distortions.registry import DISTORTIONS, Distortion
from shamisa.errors import ShamisaError

PAPER_DISTORTIONS = (
    *("gaussian_blur", "lens_blur", "motion_blur"),
    *("color_diffusion", "color_shift", "hsv_saturation", "lab_saturation"),
    *("jpeg2000", "jpeg"),
    *("white_noise", "color_noise", "impulse_noise", "multiplicative_noise"),
    *("brighten", "darken", "mean_shift_up", "mean_shift_down"),
    *("jitter", "patch_shuffle", "pixelate", "quantization", "color_block"),
    *("oversharpen", "linear_contrast_up", "linear_contrast_down", "range_compression"),
)
"""The names of the paper's 24 distortions in 7 families. Two of them have a name for each sign, which makes 26."""

CAMERA_DISTORTIONS = ("underexposure", "overexposure", "sensor_noise", "camera_shake")
"""The names of four faults of real cameras, which the paper's engine does not have."""

# With five levels, severity has four intervals.
_INTERVALS = 4


def resolve_distortions(distortions: str | Distortion | Iterable[str | Distortion]) -> tuple[Distortion, ...]:
    """One or more names or objects as objects. Unknown names, other objects and an empty list are refused."""
    if isinstance(distortions, str) or not isinstance(distortions, Iterable):
        distortions = [distortions]
    resolved = tuple(DISTORTIONS[distortion] for distortion in distortions)
    for each in resolved:
        if not isinstance(each, Distortion):
            raise ShamisaError(f"{each!r} is not a distortion; wrap it in Distortion(name, family, function)")
    if not resolved:
        raise ShamisaError("at least one distortion is needed")
    return resolved


@attrs.frozen
class Step:
    """One distortion of a composition.

    Attributes:
        distortion: What is done.
        severities: From 0 to 1. The varying step has one for each level, and the others have one.

    Example:
        >>> print(Step(DISTORTIONS["jpeg"], (0.25, 1.0)))
        jpeg(0.25, 1.00)
    """

    distortion: Distortion
    severities: tuple[float, ...]

    def __str__(self) -> str:
        severities = ", ".join(f"{severity:.2f}" for severity in self.severities)
        return f"{self.distortion}({severities})"


@attrs.frozen
class Composition:
    """A chain of distortions, of which one changes from level to level.

    Attributes:
        steps: The distortions, in the order in which they are applied.
        varying: The index of the step that has a severity for each level.
        seed: Drives the distortions' noise.

    Example:
        >>> darken = Step(DISTORTIONS["darken"], (0.5,))
        >>> compress = Step(DISTORTIONS["jpeg"], (0.25, 1.0))
        >>> print(Composition((darken, compress), varying=1))
        darken(0.50) > jpeg(0.25, 1.00)
    """

    steps: tuple[Step, ...]
    varying: int = 0
    seed: int = 0

    @property
    def severities(self) -> tuple[float, ...]:
        """The varying step's severities, one for each level."""
        return self.steps[self.varying].severities

    def __str__(self) -> str:
        return " > ".join(map(str, self.steps))


@attrs.frozen
class Plan:
    """What is to be done to a batch. :meth:`Composer.draw` makes it, and :func:`apply_plan` carries it out.

    Attributes:
        items: Each item's compositions. An item is a group of views that all get the same damage.
        kinds: The distortions that could be drawn. Their order numbers them for the metadata.
        with_clean: Whether an item's clean views stand beside its damaged ones. An item with no composition is
            always its clean views.

    Example:
        >>> plan = Composer(compositions=3).draw(items=2, seed=0)
        >>> [len(compositions) for compositions in plan.items], len(plan.kinds)
        ([3, 3], 26)
    """

    items: tuple[tuple[Composition, ...], ...]
    kinds: tuple[Distortion, ...]
    with_clean: bool = True

    def __str__(self) -> str:
        lines = []
        for number, compositions in enumerate(self.items):
            lines += [f"item {number}: {composition}" for composition in compositions or ["clean"]]
        return "\n".join(lines)


@attrs.frozen(kw_only=True)
class Composer:
    """Draws compositions with single-factor variation (arXiv 2603.13669). The defaults are the paper's.

    Attributes:
        distortions: Names or objects to draw from. A composition takes at most one from each family.
        compositions: Compositions per item.
        levels: Severities drawn for the varying distortion.
        longest: The most distortions in a composition.
        spread: Severities are ``min(|n|, 1)`` with ``n ~ Normal(0, spread)``, unless ``uniform``.
        uniform: Draw severities uniformly from 0 to 1.
        discrete: Round severities to the five levels.
        shuffle: Apply the families in random order, not as listed.
        clean_share: With a number, damaged views have no clean ones beside them, and that share of the items stays
            clean instead. SHAMISA's rivals draw their batches so.

    Example:
        >>> print(Composer(distortions=["jpeg"], compositions=1, levels=2).draw(items=1, seed=1))
        item 0: jpeg(0.22, 0.51)
    """

    distortions: tuple[Distortion, ...] = attrs.field(default=PAPER_DISTORTIONS, converter=resolve_distortions)
    compositions: int = attrs.field(default=4, validator=attrs.validators.ge(1))
    levels: int = attrs.field(default=5, validator=attrs.validators.ge(1))
    longest: int = attrs.field(default=7, validator=attrs.validators.ge(1))
    spread: float = 0.625
    uniform: bool = False
    discrete: bool = False
    shuffle: bool = True
    clean_share: float | None = attrs.field(
        default=None, validator=attrs.validators.optional([attrs.validators.ge(0), attrs.validators.le(1)])
    )

    def draw(self, *, items: int, seed: int, step: int = 0) -> Plan:
        """Draw the plan for one training step. It depends on ``(seed, step)`` alone.

        Args:
            items: The number of groups of views in the batch.
            seed: The run's seed.
            step: The training step.

        Returns:
            A plan with ``compositions`` compositions for each item that does not stay clean.

        Example:
            >>> Composer().draw(items=2, seed=0, step=7) == Composer().draw(items=2, seed=0, step=7)
            True
        """
        rng = np.random.default_rng([seed, step])
        drawn = tuple(self._draw_item(rng) for _ in range(items))
        return Plan(drawn, self.distortions, with_clean=self.clean_share is None)

    def draw_composition(self, rng: np.random.Generator) -> Composition:
        """Draw one composition. Its length, families, distortions and varying step are each uniform.

        Args:
            rng: The source of every random number.

        Returns:
            One to ``longest`` distortions from different families, of which one has ``levels`` severities.

        Example:
            >>> len(Composer(levels=3).draw_composition(np.random.default_rng(0)).severities)
            3
        """
        families = self._draw_families(rng)
        varying = int(rng.integers(len(families)))
        steps = []
        for position, family in enumerate(families):
            members = [distortion for distortion in self.distortions if distortion.family == family]
            distortion = members[rng.integers(len(members))]
            levels = self.levels if position == varying else 1
            steps.append(Step(distortion, self._draw_severities(rng, levels)))
        return Composition(tuple(steps), varying, seed=int(rng.integers(2**63)))

    def _draw_item(self, rng: np.random.Generator) -> tuple[Composition, ...]:
        if self.clean_share and rng.random() < self.clean_share:
            return ()
        return tuple(self.draw_composition(rng) for _ in range(self.compositions))

    def _draw_families(self, rng: np.random.Generator) -> list[str]:
        families = list(dict.fromkeys(distortion.family for distortion in self.distortions))
        length = 1 + int(rng.integers(min(self.longest, len(families))))
        chosen = rng.permutation(len(families))[:length].tolist()
        if not self.shuffle:
            chosen.sort()
        return [families[index] for index in chosen]

    def _draw_severities(self, rng: np.random.Generator, count: int) -> tuple[float, ...]:
        drawn = rng.random(count) if self.uniform else np.abs(rng.normal(0, self.spread, count)).clip(max=1)
        if self.discrete:
            drawn = np.round(drawn * _INTERVALS) / _INTERVALS
        return tuple(drawn.tolist())
