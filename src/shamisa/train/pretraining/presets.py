"""Named configurations."""

from shamisa.distortions import CAMERA_DISTORTIONS, PAPER_DISTORTIONS
from shamisa.models.networks.backbones import MOBILENET
from shamisa.registry import Registry, unknown_name
from shamisa.train.loop.stored_settings import Settings
from shamisa.train.pretraining.config import Config
from shamisa.train.pretraining.settings import override

PRESETS: Registry[Config] = Registry("preset")
"""A :class:`Config` by name: ``cpu``, ``gpu``, ``paper``, and the other methods' such as ``arniqa-cpu``."""

_ONE_DAMAGE_EACH: dict[str, float] = {"compositions": 1, "levels": 1, "clean_share": 0.05}
_RIVALS: dict[str, Settings] = {
    "vicreg": {"data": {"photos": 1}, "engine": _ONE_DAMAGE_EACH},
    "arniqa": {
        "data": {"photos": 2},
        "engine": _ONE_DAMAGE_EACH | {"longest": 4, "discrete": True},
        "model": {"projector_outputs": 128},
    },
    "contrique": {
        "data": {"photos": 1},
        "engine": _ONE_DAMAGE_EACH | {"longest": 1, "discrete": True, "uniform": True},
        "model": {"projector_outputs": 128},
    },
}


def as_rival(config: Config, method: str) -> Config:
    """Turn a SHAMISA recipe into a rival's at equal cost.

    The backbone, the distortions, the optimizer, the steps and the number of crops in a batch stay. The rival gets its
    own loss, and its own way to fill a batch.

    Args:
        config: A recipe of the shamisa method.
        method: ``vicreg``, ``arniqa`` or ``contrique``.

    Returns:
        The rival's recipe. Its batch is smaller only where whole samples cannot fill it, by three crops at most.

    Example:
        >>> rival = as_rival(Config(), "arniqa")
        >>> rival.data.items, rival.batch_size, Config().batch_size
        (63, 252, 252)
    """
    if method not in _RIVALS:
        raise unknown_name("rival", method, _RIVALS)
    rival = override(config, {"method": method, **_RIVALS[method]})
    crops_of_a_sample = rival.batch_size // rival.data.items
    return override(rival, {"data": {"items": config.batch_size // crops_of_a_sample}})


PRESETS.add("paper", Config())

_CPU: Settings = {
    "steps": 800,
    "data": {"crop": 96, "items": 3, "photos": 2},
    "engine": {"distortions": PAPER_DISTORTIONS + CAMERA_DISTORTIONS, "compositions": 3, "levels": 3, "longest": 3},
    "model": {
        "backbone": MOBILENET,
        "keep_pretrained": 0.4,
        "projector_hidden": 512,
        "projector_outputs": 64,
        "projector_batch_norm": True,
    },
    "graphs": {
        "factors": {"rd": 0.1, "dd": 0.5, "rr": 0.5, "s": 2.0, "k": 0.05, "o": 0.05},
        "neighbours": 4,
        "detach": True,
        "train_merger": True,
        "merger_penalty": 3,
    },
    "transport": {"edges_per_row": 4},
    "loss": {
        "invariance": 25,
        "variance": 17,
        "covariance": 0.67,
        "transport": 20,
        "energy": 0,
        "normalization": "weight",
    },
    "optimizer": {"kind": "adamw", "rate": 7e-4, "head_factor": 4, "warmup": 0.05},
}
_cpu = PRESETS.add("cpu", override(Config(), _CPU))

# The cpu recipe on larger crops and batches. The paper's own can wreck an encoder unless it has the paper's data.
_GPU: Settings = {"steps": 2000, "data": {"crop": 224, "items": 4}, "engine": {"levels": 4}}
_gpu = PRESETS.add("gpu", override(_cpu, _GPU))

for _rival in _RIVALS:
    PRESETS.add(f"{_rival}-cpu", as_rival(_cpu, _rival))
    PRESETS.add(f"{_rival}-gpu", as_rival(_gpu, _rival))

_SLIDE: Settings = {
    "method": "slide",
    "steps": 300,
    "data": {"items": 4, "photos": 15},
    "engine": {"distortions": PAPER_DISTORTIONS},
    "local": {"enabled": True, "per_kind": 6},
    "model": {"keep_pretrained": 0.0},
    "slide": {"momentum": 0.9},
    "optimizer": {"rate": 1e-3, "head_factor": 3},
}
_slide = PRESETS.add("slide-cpu", override(_cpu, _SLIDE))

_SLIDE_GPU: Settings = {
    "steps": 20_000,
    "data": {"crop": 224, "items": 8, "photos": 13},
    "local": {"per_kind": 8},
    "model": {"backbone": "vit_small_patch14_dinov2.lvd142m", "projector_hidden": 4096, "projector_outputs": 256},
    "slide": {"momentum": 0.99},
    "optimizer": {"rate": 5e-5, "head_factor": 10, "weight_decay": 0.05},
}
PRESETS.add("slide-gpu", override(_slide, _SLIDE_GPU))
