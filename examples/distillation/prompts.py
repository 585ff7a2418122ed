"""The large teacher: how SigLIP 2 places a photo between words for good and for bad. No human score is involved."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shamisa.models import SIGLIP_WEIGHTS


class Prompt(NamedTuple):
    """Two texts that differ in quality, and how much their difference counts."""

    better: str
    worse: str
    weight: float


# SigLIP 2 was trained on lower case with no punctuation.
PROMPTS = (
    Prompt("a high quality photo", "a low quality photo", 2),
    Prompt("a sharp photo", "a blurry photo", 1),
    Prompt("a photo", "a low quality photo", 1),
    Prompt("a high resolution image", "a low resolution image", 1),
    Prompt("a clear crisp detailed photo", "a blurry dark noisy phone picture", 1.5),
    Prompt("a bright photo", "a dark underexposed photo", 0.5),
)
_TOKENIZER = attrs.evolve(
    SIGLIP_WEIGHTS, name="tokenizer.json", sha256="220c63d496e0c14e63eb656c91e0215e926202e4c74b1f089e09f1920d779b04"
)
_WIDTH = 768
_LAYERS = 12
_HEADS = 12
_TOKENS = 64
_NORM_EPSILON = 1e-6
_TORCH_NAMES = {"ln_": "norm", "attn.": "self_attn.", "mlp.c_fc": "linear1", "mlp.c_proj": "linear2"}


@torch.no_grad()
def embed_texts(texts: Sequence[str]) -> Tensor:
    """Give SigLIP 2's unit embeddings, ``(N, 768)``."""
    numbers = tokenize(texts, _TOKENIZER.path())
    weights = SIGLIP_WEIGHTS.tensors("text.")
    tokens = weights["token_embedding.weight"][numbers] + weights["positional_embedding"]
    layer = nn.TransformerEncoderLayer(
        _WIDTH,
        _HEADS,
        dim_feedforward=4 * _WIDTH,
        dropout=0,
        activation=functools.partial(F.gelu, approximate="tanh"),
        layer_norm_eps=_NORM_EPSILON,
        batch_first=True,
        norm_first=True,
    )
    for number in range(_LAYERS):
        layer.load_state_dict(_layer_weights(weights, number))
        tokens = layer(tokens)
    last = F.layer_norm(tokens[:, -1], (_WIDTH,), weights["ln_final.weight"], weights["ln_final.bias"], _NORM_EPSILON)
    embeddings = F.linear(last, weights["text_projection.weight"], weights["text_projection.bias"])
    return F.normalize(embeddings, dim=1)


def tokenize(texts: Sequence[str], path: Path) -> Tensor:
    """Give the numbers of each text's tokens under the tokenizer at ``path``, padded with zeros to ``(N, 64)``."""
    # It is in the `examples` extra, and only this step needs it.
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    # From version 1 of the library, a tokenizer is compiled before it encodes.
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizers.Padding(length=_TOKENS, pad_id=0)
        tokenizer = tokenizer.compile()
    else:
        tokenizer.enable_padding(length=_TOKENS, pad_id=0)
    return torch.tensor([tokenizer.encode(text).ids for text in texts])


def _layer_weights(weights: Mapping[str, Tensor], number: int) -> dict[str, Tensor]:
    """One layer's weights, under the names that torch gives them."""
    prefix = f"transformer.resblocks.{number}."
    own = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
    for theirs, ours in _TORCH_NAMES.items():
        own = {name.replace(theirs, ours): tensor for name, tensor in own.items()}
    return own


def quality_direction(width: int) -> Tensor:
    """Point from worse to better, among ``width`` pooled features of SigLIP 2, ``(width,)``."""
    texts = []
    for prompt in PROMPTS:
        texts += [prompt.better, prompt.worse]
    embeddings = embed_texts(texts)
    differences = F.normalize(embeddings[::2] - embeddings[1::2], dim=1)
    direction = embeddings.new_tensor([prompt.weight for prompt in PROMPTS]) @ differences
    # The first half of the features are means, and the last of those are the picture's embedding.
    means = width // 2
    return F.pad(direction, (means - _WIDTH, means))


def scores_along(direction: Tensor, features: Tensor) -> Tensor:
    """Score ``(N, D)`` features, higher being better, on no fixed scale. The pooling's logarithm is undone first."""
    return features.sinh().mv(direction)
