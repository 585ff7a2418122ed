"""A loss that keeps its parts."""

from collections.abc import Mapping

import attrs
import torch
from torch import Tensor

from shamisa.errors import ShamisaError


@attrs.frozen
class Loss:
    r"""A weighted sum of named terms, which a training loop can log one by one.

    .. math:: \text{total} = \sum_k w_k t_k

    Attributes:
        terms: Scalar tensors, before weighting.
        weights: Each term's weight, under the same name.
        measures: Scalar tensors that are only logged.

    Example:
        >>> Loss({"fit": torch.tensor(2.0), "size": torch.tensor(10.0)}, {"fit": 1.0, "size": 0.5}).total
        tensor(7.)
    """

    terms: dict[str, Tensor]
    weights: dict[str, float]
    measures: dict[str, Tensor] = attrs.Factory(dict)

    @property
    def total(self) -> Tensor:
        """The weighted sum of the terms, a scalar."""
        weighted = [self.weights[name] * term for name, term in self.terms.items()]
        return torch.stack(weighted).sum()

    def plus(self, name: str, term: Tensor, *, weight: float) -> "Loss":
        """Add a term.

        Args:
            name: What it is logged as.
            term: A scalar tensor.
            weight: Its weight in the total.

        Returns:
            A new loss. This one stays as it is.

        Raises:
            ShamisaError: If the name is taken, or the term is not a scalar tensor.

        Example:
            >>> Loss({"fit": torch.tensor(2.0)}, {"fit": 1.0}).plus("size", torch.tensor(10.0), weight=0.5).total
            tensor(7.)
        """
        if name in self.terms or name == "total":
            raise ShamisaError(f"the loss already has a term named {name!r}; choose another name")
        if not isinstance(term, Tensor) or term.ndim > 0:
            found = getattr(term, "shape", type(term))
            raise ShamisaError(f"the term {name!r} must be a scalar tensor, not {found}")
        return Loss({**self.terms, name: term}, {**self.weights, name: weight}, self.measures)

    def logging(self, measures: Mapping[str, Tensor]) -> "Loss":
        """Add values that are logged and do not count in the total.

        Args:
            measures: Scalar tensors by name. They replace any earlier ones of the same names.

        Returns:
            A new loss. This one stays as it is.

        Example:
            >>> Loss({"fit": torch.tensor(2.0)}, {"fit": 1.0}).logging({"accuracy": torch.tensor(0.5)}).measures
            {'accuracy': tensor(0.5000)}
        """
        return Loss(self.terms, self.weights, {**self.measures, **measures})
