"""ONNX export of a scorer, preprocessing included."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shamisa.errors import ShamisaError, import_extra
from shamisa.models.diagnosis import VISIBLE
from shamisa.models.focus import focus_of_one_view
from shamisa.models.networks.heads import FAULTS
from shamisa.models.networks.pooling import Pool, takes_average
from shamisa.models.onnx_viewing import pyramid_graph
from shamisa.models.scorer import Scorer
from shamisa.runtime.atomic import atomic_write
from shamisa.version import __version__

_OPSET = 18
_TRACED_SHAPE = (2, 3, 280, 336)
_CHECKED_SHAPES = ((1, 3, 97, 131), (1, 3, 700, 900))
# Enlarged noise is resampled a little differently, which a steep head turns into a tenth of a point.
_TOLERANCE = 0.25
_MEANINGS = {
    "images": "Input: float32 sRGB in [0, 1], upright and at full size, shaped (batch, 3, height, width).",
    "score": "Quality from 0 to 100, shaped (batch,). Higher is better.",
    "faults": "Each of fault_names from 0, for none, to 100, shaped (batch, 6). The picture's fault is the largest, "
    "if that is at least fault_visible_from.",
    "focus": "The sharpness of the most detailed parts from 0 to 100, shaped (batch,). Under 50 is soft.",
}


def export_onnx(scorer: Scorer, path: str | os.PathLike[str]) -> None:
    """Write a graph from ``images``, float32 RGB in [0, 1] of any size ``(B, 3, H, W)``, to ``score``, ``(B,)``.

    A model that names faults also gives ``faults``, ``(B, 6)`` in the order of ``FAULTS``, and ``focus``, ``(B,)``. The
    file's metadata says how to read each.

    It needs the ``onnx`` extra, and takes some seconds.

    Args:
        scorer: It is left as it is.
        path: The file. It is written only if ONNX Runtime's outputs match PyTorch's at two sizes that were not traced.

    Raises:
        ShamisaError: The model cannot be exported for all sizes, or its export gives other scores.

    Example:
        >>> import shamisa
        >>> export_onnx(shamisa.load(), "model.onnx")  # doctest: +SKIP
    """
    # ONNX Runtime reads this as it starts. Otherwise it reports each model that it loads to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for module in ("onnx", "onnxruntime", "onnxscript"):
        import_extra(module, extra="onnx")
    scorer = copy.deepcopy(scorer).cpu()
    generator = torch.Generator().manual_seed(0)
    images = torch.rand(_TRACED_SHAPE, generator=generator)
    # A copy, because the tracer would take a view that is the picture itself to be that at every size.
    pyramid = scorer.features.pyramid(scorer.features.viewing(images).clone())

    network = _trace(scorer, images, pyramid)
    model = _with_viewing(network, scorer, levels=len(pyramid))
    _describe(model, scorer)
    content = model.SerializeToString()
    _check(content, scorer, generator)
    with atomic_write(path) as stream:
        stream.write(content)


class _FromPyramid(nn.Module):
    """The part of a scorer that can be traced."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.scorer = scorer

    def forward(self, images: Tensor, pyramid: Sequence[Tensor]) -> tuple[Tensor, ...]:
        features = self.scorer.features
        detail = features.detail(images, pyramid[0])
        outputs = self.scorer.judge_features(features.of_pyramid(pyramid, detail, _pool_in_two_steps))
        if self.scorer.fault_head is not None:
            outputs["faults"] = outputs["faults"].clamp(0, 100)
            if "focus" not in outputs:
                outputs["focus"] = focus_of_one_view(features, self.scorer.fault_head, images, pyramid[0])
        return tuple(outputs[name] for name in _output_names(self.scorer))


def _output_names(scorer: Scorer) -> list[str]:
    return ["score"] if scorer.fault_head is None else ["score", "faults", "focus"]


def _pool_in_two_steps(pooling: Pool, stages: Iterable[Tensor]) -> Tensor:
    """ONNX Runtime rounds too coarsely over one long sum for a variance to survive."""
    if not takes_average(pooling):
        return pooling(stages)
    return pooling(stages, average=lambda stage: stage.mean(2).mean(2))


def _trace(scorer: Scorer, images: Tensor, pyramid: list[Tensor]) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    any_batch_and_size = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _FromPyramid(scorer).eval(),
                (images, pyramid),
                input_names=["full_size", *(f"level{k}" for k in range(len(pyramid)))],
                output_names=_output_names(scorer),
                dynamic_shapes=(any_batch_and_size, [any_batch_and_size] * len(pyramid)),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ShamisaError("this model's backbone cannot be exported to ONNX for images of any size") from error
    assert program is not None
    network = program.model_proto
    for node in network.graph.node:
        del node.metadata_props[:]  # These hold stack traces, with the exporting machine's paths.
    return network


def _with_viewing(network: Any, scorer: Scorer, *, levels: int) -> Any:
    """Put the viewing rule in front of the traced network."""
    onnx = import_extra("onnx", extra="onnx")
    graph = onnx.parser.parse_graph(pyramid_graph(scorer.features.viewing, levels))
    front = onnx.helper.make_model(graph, ir_version=network.ir_version, opset_imports=network.opset_import)
    front = onnx.compose.add_prefix(front, "pyramid/", rename_inputs=False, rename_outputs=False)
    links = [(f"view{k}", f"level{k}") for k in range(levels)]
    links.append(("unchanged", "full_size"))
    merged = onnx.compose.merge_models(front, network, links)
    # ONNX Runtime would warn of each constant that this rule or network has no use for.
    import_extra("onnxscript.optimizer", extra="onnx").remove_unused_nodes(merged)
    return merged


def _describe(model: Any, scorer: Scorer) -> None:
    """Put all that a program needs to use the file into its metadata."""
    metadata = {name: _MEANINGS[name] for name in ("images", *_output_names(scorer))}
    if scorer.fault_head is not None:
        metadata |= {"fault_names": json.dumps(FAULTS), "fault_visible_from": str(VISIBLE)}
    import_extra("onnx", extra="onnx").helper.set_model_props(model, metadata)
    model.producer_name = "shamisa"
    model.producer_version = __version__
    model.doc_string = "No-reference image quality. The metadata describes the input and each output."


def _check(content: bytes, scorer: Scorer, generator: torch.Generator) -> None:
    runtime = import_extra("onnxruntime", extra="onnx")
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for shape in _CHECKED_SHAPES:
        images = torch.rand(shape, generator=generator)
        exported = session.run(None, {"images": images.numpy()})
        for name, theirs, ours in zip(_output_names(scorer), exported, _expected(scorer, images), strict=True):
            gap = float((torch.from_numpy(theirs) - ours).abs().max())
            if not gap < _TOLERANCE:  # So written that NaN fails too.
                raise ShamisaError(f"the exported {name} differs from PyTorch's by {gap:.2g}, so nothing was written")


def _expected(scorer: Scorer, picture: Tensor) -> list[Tensor]:
    """What the library's own calls give for one picture. Only a subclass's own forward knows its score."""
    outputs = [scorer(picture)]
    if scorer.fault_head is not None:
        diagnosis: dict[str, Any] = dict(scorer.diagnose(picture)[0])
        outputs += [torch.tensor([diagnosis[name] for name in FAULTS]), torch.tensor(diagnosis["focus"])]
    return outputs
