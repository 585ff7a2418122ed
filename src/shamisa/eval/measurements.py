"""A method's predictions on a set's test parts."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from shamisa.data.ratings.rated_set import Floats, RatedSet
from shamisa.errors import ShamisaError
from shamisa.eval.metrics import METRICS
from shamisa.eval.protocols import Evaluation
from shamisa.eval.splits import Mask, Split
from shamisa.registry import unknown_name

PREDICTION_COLUMNS = ("method", "dataset", "split", "path", "part", "prediction", "human")
"""What :meth:`Measurement.each_prediction` gives."""


@attrs.frozen(eq=False)
class Measurement:
    """One method's predictions for one rated set.

    Attributes:
        method: Its name.
        rated: The set, of N images.
        splits: Whose test parts count. For the whole set, there is one split that has only a test part.
        predictions: For each split, a prediction for every image, ``(N,)``. Higher is better.
        transfer: For an encoder, by the name of another set, the median SRCC of this set's heads on all of that one.
        evaluation: For an encoder, all that the protocol found.
        run: Its number from 1, if it is one of several runs of the method.

    Example:
        >>> rated = RatedSet(name="pets", paths=["a", "b", "c"], scores=[1, 2, 3], references=["cat", "dog", "owl"])
        >>> round(Measurement.as_it_is("mine", rated, [20, 70, 50]).median("srcc"), 2)
        0.5
    """

    method: str
    rated: RatedSet
    splits: Sequence[Split]
    predictions: Sequence[Floats]
    transfer: dict[str, float] = attrs.Factory(dict)
    evaluation: Evaluation | None = None
    run: int | None = None

    @classmethod
    def as_it_is(
        cls, method: str, rated: RatedSet, scores: Any, splits: Sequence[Split] | None = None
    ) -> "Measurement":
        """Measure scores that were not fitted here.

        Args:
            method: Its name.
            rated: The set, of N images.
            scores: Its score for each of them, ``(N,)``.
            splits: Whose test parts count. By default, all images count at once.

        Raises:
            ShamisaError: There is not one finite score for each image.
        """
        predictions = np.asarray(scores, np.float64)
        if predictions.shape != (len(rated),) or not np.isfinite(predictions).all():
            raise ShamisaError(f"{method} needs one finite score for each of the {len(rated)} images of {rated.name}")
        if splits is None:
            everything = np.ones(len(rated), bool)
            splits = [Split(train=~everything, validation=~everything, test=everything)]
        return cls(method, rated, splits, [predictions] * len(splits))

    def median(self, metric: str = "srcc") -> float:
        """Give the median over the test parts of ``srcc``, ``plcc``, ``plcc_logistic`` or ``krcc``."""
        if metric not in METRICS:
            raise unknown_name("metric", metric, METRICS)
        values = [METRICS[metric](predicted, self.rated.scores[test]) for test, predicted in self.test_parts()]
        return float(np.median(values))

    def test_parts(self) -> Iterator[tuple[Mask, Floats]]:
        """Yield each split's mask of its M test images, ``(N,)``, and their predictions, ``(M,)``."""
        for split, predictions in zip(self.splits, self.predictions, strict=True):
            yield split.test, predictions[split.test]

    def each_prediction(self) -> Iterator[tuple[str, str, int, str, str, float, float]]:
        """Yield a row for each image in each split: method, dataset, split, path, part, prediction and human score."""
        method = self.method if self.run is None else f"{self.method}, run {self.run}"
        for number, (split, predictions) in enumerate(zip(self.splits, self.predictions, strict=True), 1):
            parts = np.select(split, Split._fields, default="unused")
            images = zip(
                self.rated.paths, parts.tolist(), predictions.tolist(), self.rated.scores.tolist(), strict=True
            )
            for path, part, predicted, human in images:
                yield method, self.rated.name, number, str(path), part, predicted, human
