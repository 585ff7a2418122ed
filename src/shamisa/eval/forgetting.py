"""Measures of continual learning (Zhang et al., arXiv 2102.09717)."""

from collections.abc import Sequence

import attrs
import numpy as np

from shamisa.data.ratings.rated_set import Floats
from shamisa.eval.metrics import srcc


@attrs.frozen(eq=False)
class ContinualResult:
    """What a learner predicted for each of T tasks, after learning each in turn.

    Attributes:
        predictions: ``predictions[t][k]`` is for task k's test images after learning task t.
        scores: ``scores[k]`` is the human scores of those images.

    Example:
        >>> right, swapped = [1, 2, 3], [1, 3, 2]
        >>> result = ContinualResult(predictions=[[right, swapped], [swapped, right]], scores=[right, right])
        >>> round(result.measures()["mSRCC"], 2)
        0.75
    """

    predictions: Sequence[Sequence[Floats]]
    scores: Sequence[Floats]

    def matrix(self) -> Floats:
        """Correlate every prediction with its human scores.

        Returns:
            R, ``(T, T)``, where ``R[t, k]`` is the SRCC on task k after task t.
        """
        rows = []
        for after_task in self.predictions:
            rows.append([srcc(predicted, human) for predicted, human in zip(after_task, self.scores, strict=True)])
        return np.array(rows)

    def measures(self) -> dict[str, float]:
        r"""Sum up how well the tasks were learned and kept (Zhang et al., arXiv 2102.09717).

        .. math::

            \text{mSRCC} &= \operatorname{mean}_k R_{Tk} \\
            \text{mPI} &= \operatorname{mean}_t R_{tt} \\
            \text{mSI} &= \operatorname{mean}_t \operatorname{mean}_{k < t} \text{SRCC}(\hat y_{tk}, \hat y_{kk}) \\
            \text{mPSI} &= (\text{mPI} + \text{mSI}) / 2 \\
            \text{MPSR} &= \operatorname{mean}_t R_{tt} \operatorname{mean}_{k < t} R_{tk} / R_{kk}

        A task with :math:`R_{kk} = 0` had nothing to lose, and is left out of the last mean. A mean over no earlier
        task is 1.

        Returns:
            Final accuracy (``mSRCC``), plasticity (``mPI``), stability (``mSI``), and their two blends (``mPSI`` and
            ``MPSR``). Higher is better, and a perfect learner has 1 for each.
        """
        matrix = self.matrix()
        tasks = range(len(matrix))
        plasticity = float(matrix.diagonal().mean())
        stability = float(np.mean([self._stability(task) for task in tasks]))
        return {
            "mSRCC": float(matrix[-1].mean()),
            "mPI": plasticity,
            "mSI": stability,
            "mPSI": (plasticity + stability) / 2,
            "MPSR": float(np.mean([matrix[task, task] * _share_retained(matrix, task) for task in tasks])),
        }

    def pooled_srcc(self, tasks: Sequence[int]) -> float:
        """Correlate the final predictions over some tasks' images together.

        Args:
            tasks: Their numbers. Their human scores must share a scale.

        Returns:
            From -1 to 1. It is high only if the predictions share a scale too.
        """
        predicted = np.concatenate([self.predictions[-1][task] for task in tasks])
        human = np.concatenate([self.scores[task] for task in tasks])
        return srcc(predicted, human)

    def _stability(self, task: int) -> float:
        now = self.predictions[task]
        return _mean_or_one([srcc(now[earlier], self.predictions[earlier][earlier]) for earlier in range(task)])


def _share_retained(matrix: Floats, task: int) -> float:
    fresh = matrix.diagonal()
    return _mean_or_one([matrix[task, earlier] / fresh[earlier] for earlier in range(task) if fresh[earlier] != 0])


def _mean_or_one(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else 1.0
