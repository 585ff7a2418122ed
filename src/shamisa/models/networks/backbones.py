"""Backbones by name: ours, any of timm's, and those that users register."""

from collections.abc import Callable

from torch import nn

from shamisa.errors import ShamisaError
from shamisa.models.built_in import PACKAGED
from shamisa.models.networks.mobilenet import MobileNet
from shamisa.models.networks.siglip import SIGLIP, SigLIP
from shamisa.models.networks.timm_backbones import TimmBackbone, timm_model
from shamisa.registry import Registry, unknown_name

BackboneFactory = Callable[[bool], nn.Module]
"""Takes ``pretrained``, and builds a backbone with or without its published weights."""

Triple = tuple[float, float, float]

MOBILENET = "mobilenetv3_large_100.ra_in1k"
"""The name of MobileNetV3-Large with its ImageNet weights, which the built-in models start from."""

IMAGENET_MEAN: Triple = (0.485, 0.456, 0.406)
IMAGENET_STD: Triple = (0.229, 0.224, 0.225)

BACKBONES: Registry[BackboneFactory] = Registry("backbone")
"""The factories of the backbones that are registered by name. timm's models need no entry."""


def register_backbone(name: str) -> Callable[[BackboneFactory], BackboneFactory]:
    """Give a name to a function that builds a backbone, so that settings and files can refer to it.

    The function takes ``pretrained``. Its module maps normalised images ``(B, 3, H, W)`` to a tensor or a list of them,
    as :class:`Encoder` describes.

    Args:
        name: The backbone's name. It hides a timm model of the same name.

    Returns:
        A decorator that returns the function as it is. It raises ``ShamisaError`` if the name is registered already.

    Example:
        >>> @register_backbone("one_layer")
        ... def one_layer(pretrained):
        ...     return nn.Conv2d(3, 8, kernel_size=3)
        >>> build_backbone("one_layer")
        Conv2d(3, 8, kernel_size=(3, 3), stride=(1, 1))
        >>> del BACKBONES["one_layer"]
    """

    def decorate(factory: BackboneFactory) -> BackboneFactory:
        return BACKBONES.add(name, factory)

    return decorate


@register_backbone(MOBILENET)
def _mobilenet(pretrained: bool) -> nn.Module:
    network = MobileNet()
    if pretrained:
        weights = timm_model(MOBILENET, pretrained=True).state_dict()
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network


BACKBONES.add(SIGLIP, SigLIP)


def build_backbone(name: str, *, pretrained: bool = True) -> nn.Module:
    """Build a registered backbone, or else timm's model of that name.

    Args:
        name: A name in ``BACKBONES``, or one of timm's.
        pretrained: Whether it gets its published weights, which are downloaded on first use.

    Returns:
        A module that maps normalised images ``(B, 3, H, W)`` to its stages' outputs, earliest first.

    Raises:
        ShamisaError: If the name is unknown or that of a trained model, or the weights cannot be had.

    Example:
        >>> import torch
        >>> backbone = build_backbone(MOBILENET, pretrained=False).eval()
        >>> backbone(torch.zeros(1, 3, 64, 64))[-1].shape
        torch.Size([1, 960, 2, 2])
    """
    if name in BACKBONES:
        return BACKBONES[name](pretrained)
    if name in PACKAGED or name.endswith(".safetensors"):
        raise ShamisaError(f"{name!r} is a trained model and not a backbone's name; give it to `load_encoder`")
    import timm

    # timm would also take hub addresses and folders as names, and a name may come from a model file.
    if ":" in name or not timm.is_model(name):
        known = [*BACKBONES, *timm.list_models(pretrained=True), *timm.list_models()]
        raise unknown_name("backbone", name, known, added_by="register_backbone")
    return TimmBackbone(name, pretrained=pretrained)
