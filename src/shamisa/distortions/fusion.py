"""Fusing the calls that apply one distortion to several segments of a batch, to launch fewer kernels on a GPU."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Generator, Tensor

from shamisa.distortions.compose import CAMERA_DISTORTIONS, PAPER_DISTORTIONS, Step, resolve_distortions
from shamisa.distortions.registry import Distortion, Transform
from shamisa.distortions.tensors import SegmentedGenerator


class Segment(NamedTuple):
    """Images ``(B, 3, H, W)``, a severity for each, and the generator of their random numbers."""

    images: Tensor
    severities: Sequence[float]
    generator: Generator


class Chain(NamedTuple):
    """Images ``(B, 3, H, W)``, the steps to apply to them in order, and the generator of their random numbers."""

    images: Tensor
    steps: Sequence[Step]
    generator: Generator


def distort_segments(distortion: Distortion, segments: Sequence[Segment]) -> Sequence[Tensor]:
    """Return what a separate call of ``distortion`` would for each segment, from one call if it supports that."""
    if len(segments) == 1 or distortion.transform not in _get_fusable_transforms():
        return [distortion(images, torch.tensor(severities), generator) for images, severities, generator in segments]
    sizes = [len(segment.severities) for segment in segments]
    images = torch.cat([segment.images for segment in segments])
    severities = torch.tensor([severity for segment in segments for severity in segment.severities])
    generator = SegmentedGenerator([segment.generator for segment in segments], sizes)
    return torch.split(distortion(images, severities, cast(Generator, generator)), sizes)


def distort_chains(chains: Sequence[Chain]) -> list[Tensor]:
    """Apply each chain's steps. Chains whose next step has the same distortion share a call.

    Returns:
        Each chain's images. A step with L severities turns each image into L consecutive ones.
    """
    outputs = [chain.images for chain in chains]
    for distortion, step_indices in _schedule_calls([chain.steps for chain in chains]):
        segments = [
            _expand_levels(outputs[index], chains[index].steps[step_index], chains[index].generator)
            for index, step_index in step_indices.items()
        ]
        for index, distorted in zip(step_indices, distort_segments(distortion, segments), strict=True):
            outputs[index] = distorted
    return outputs


def _schedule_calls(chains: Sequence[Sequence[Step]]) -> list[tuple[Distortion, dict[int, int]]]:
    """Order the calls greedily. Each has a distortion, and maps the index of each of its chains to a step index."""
    remaining_counts = Counter(step.distortion for steps in chains for step in steps)
    ready: defaultdict[Distortion, dict[int, int]] = defaultdict(dict)
    for index, steps in enumerate(chains):
        ready[steps[0].distortion][index] = 0
    calls = []
    while ready:
        # The fewer of a distortion's steps are still blocked, the less likely it needs another call.
        distortion, step_indices = max(ready.items(), key=lambda call: len(call[1]) / remaining_counts[call[0]])
        del ready[distortion]
        remaining_counts[distortion] -= len(step_indices)
        calls.append((distortion, step_indices))
        for index, step_index in step_indices.items():
            if step_index + 1 < len(chains[index]):
                ready[chains[index][step_index + 1].distortion][index] = step_index + 1
    return calls


def _expand_levels(images: Tensor, step: Step, generator: Generator) -> Segment:
    severities = tuple(step.severities) * len(images)
    if len(step.severities) > 1:
        images = images[:, None].expand(-1, len(step.severities), -1, -1, -1).flatten(0, 1)
    return Segment(images, severities, generator)


@functools.cache
def _get_fusable_transforms() -> tuple[Transform, ...]:
    """Return the transforms that accept a :class:`SegmentedGenerator`. Any other may pass its generator to torch."""
    return tuple(distortion.transform for distortion in resolve_distortions(PAPER_DISTORTIONS + CAMERA_DISTORTIONS))
