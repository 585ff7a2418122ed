"""Recognizing a classifier that was given as a backbone, whose logits would be used as features."""

from torch import nn

from shamisa.errors import ShamisaError

_TORCHVISION_HEAD_NAMES = ("fc", "classifier", "head", "heads")


def reject_classifier(backbone: object) -> None:
    """Raise if ``backbone`` is a torchvision or timm model that still has its classification layer."""
    if not isinstance(backbone, nn.Module):
        return
    # A subclass that overrides forward may return anything.
    defining_module = type(backbone).forward.__module__
    if defining_module.startswith("torchvision.models."):
        head_names = [name for name in _TORCHVISION_HEAD_NAMES if _computes_logits(getattr(backbone, name, None))]
        remedy = f"set `backbone.{head_names[0]} = torch.nn.Identity()`" if head_names else None
    elif defining_module.startswith("timm.models.") and hasattr(backbone, "get_classifier"):
        classifier = backbone.get_classifier()  # type: ignore[operator]
        heads = classifier if isinstance(classifier, tuple) else [classifier]
        remedy = "call `backbone.reset_classifier(0)`" if any(map(_computes_logits, heads)) else None
    else:
        remedy = None
    if remedy:
        raise ShamisaError(
            f"backbone must return features, but this {type(backbone).__name__} returns class logits; {remedy} first. "
            "If its last layer is intended as an embedding, wrap it in `torch.nn.Sequential`"
        )


def _computes_logits(head: object) -> bool:
    if not isinstance(head, nn.Module):
        return False
    layers = list(head.modules())
    # SqueezeNet classifies with a convolution, and pools afterwards. The hidden layers of the others are linear.
    return isinstance(layers[-1], nn.Linear) or any(isinstance(layer, nn.Conv2d) for layer in layers)
