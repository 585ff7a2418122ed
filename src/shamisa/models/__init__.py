"""Backbones, pooling, heads, the scorer, and their files."""

from shamisa.models.built_in import BUILT_IN
from shamisa.models.diagnosis import VISIBLE, Diagnosis
from shamisa.models.export import export_onnx
from shamisa.models.features import Branch, Features, build_features
from shamisa.models.files.loading import (
    load,
    load_encoder,
    load_features,
    load_scorer_or_features,
)
from shamisa.models.files.saving import save_encoder, save_scorer
from shamisa.models.maps import quality_map
from shamisa.models.networks.backbones import BACKBONES, MOBILENET, build_backbone, register_backbone
from shamisa.models.networks.class_tokens import pool_class_token
from shamisa.models.networks.encoder import Encoder, Projector
from shamisa.models.networks.heads import FAULTS, GatedHeads, LinearHead, squash, stack_heads
from shamisa.models.networks.pooling import POOLINGS, Pooling, pool_last, pool_stages, scale_moments
from shamisa.models.networks.siglip import SIGLIP, SIGLIP_WEIGHTS
from shamisa.models.networks.splitting import split_encoder
from shamisa.models.scorer import Scorer
from shamisa.models.tiles import Tiles

__all__ = [
    "BACKBONES",
    "BUILT_IN",
    "FAULTS",
    "MOBILENET",
    "POOLINGS",
    "SIGLIP",
    "SIGLIP_WEIGHTS",
    "VISIBLE",
    "Branch",
    "Diagnosis",
    "Encoder",
    "Features",
    "GatedHeads",
    "LinearHead",
    "Pooling",
    "Projector",
    "Scorer",
    "Tiles",
    "build_backbone",
    "build_features",
    "export_onnx",
    "load",
    "load_encoder",
    "load_features",
    "load_scorer_or_features",
    "pool_class_token",
    "pool_last",
    "pool_stages",
    "quality_map",
    "register_backbone",
    "save_encoder",
    "save_scorer",
    "scale_moments",
    "split_encoder",
    "squash",
    "stack_heads",
]
