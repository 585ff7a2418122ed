"""The factory of objectives."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from shamisa.errors import ShamisaError
from shamisa.losses import GraphVICReg
from shamisa.models.networks.encoder import Encoder, Projector
from shamisa.runtime.processes import rank
from shamisa.train.loop.code_fingerprints import fingerprint_callable
from shamisa.train.loop.stored_settings import FINGERPRINTS, as_json
from shamisa.train.pretraining.config import Config, ModelConfig
from shamisa.train.pretraining.graph_checks import check_factors
from shamisa.train.pretraining.objectives import Objective, ShamisaObjective, Term
from shamisa.train.pretraining.relational_loss import RelationalLoss
from shamisa.train.pretraining.relations import Merger
from shamisa.train.pretraining.rivals import RivalObjective, rival_loss
from shamisa.train.pretraining.row_graphs import Graph
from shamisa.train.pretraining.settings import sections
from shamisa.train.pretraining.slide import SlideObjective
from shamisa.train.pretraining.starting_weights import fingerprint

_log = logging.getLogger(__name__)


def build_objective(
    config: Config,
    encoder: Encoder | None = None,
    *,
    graphs: Mapping[str, Graph] | None = None,
    factors: Mapping[str, float] | None = None,
    terms: Mapping[str, Term] | None = None,
    merger: Merger | None = None,
) -> Objective:
    """Build the recipe's objective, with any parts of your own. Global random state is left alone.

    Args:
        config: The recipe. Its ``seed`` draws the weights of whatever is built here.
        encoder: Replaces ``model.backbone``, and is trained in place. It gets the recipe's projector if it has none.
            ``model.keep_pretrained`` applies to it, unless it was made with ``pretrained=False``.
        graphs: Each maps ``(h, rows)`` to weights of 0 or more, ``(N, N)``, joins the recipe's graphs, and is logged
            as ``weight/NAME``. One that has a parameter named ``images`` is also given those, ``(N, 3, H, W)``.
        factors: By name, what your graphs' weights are multiplied by, as the recipe's are. By default it is 1.
        terms: Each maps ``(h, z, rows)`` to a scalar, joins the loss, and is logged as ``loss/NAME``.
        merger: Maps the list of graphs, the recipe's first, to a :class:`~shamisa.graphs.Merged` or to one graph.

    Returns:
        The objective that ``config.method`` names, in training mode.

    Raises:
        ShamisaError: A part cannot be used. The message says why.

    Example:
        >>> from shamisa.train import PRESETS
        >>> encoder = Encoder(nn.Conv2d(3, 8, 3), pretrained=False)
        >>> objective = build_objective(PRESETS["cpu"], encoder, terms={"size": lambda h, z, rows: z.square().mean()})
        >>> objective.encoder is encoder, list(objective.terms)
        (True, ['size'])
    """
    graphs = graphs or {}
    terms = terms or {}
    _refuse_unusable(config, encoder, graphs, terms, merger)
    check_factors(factors or {}, graphs)
    # Before the encoder gets a projector, which would change its fingerprint.
    own_parts = _own_parts(encoder, graphs, terms, merger)
    if factors:
        own_parts["factors"] = dict(factors)

    objective: Objective
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        encoder = _with_projector(encoder or _encoder(config.model), config.model)
        keep = _share_to_keep(encoder, config.model.keep_pretrained)
        if config.method == "slide":
            objective = _slide_objective(config, encoder, terms, keep)
        elif config.method == "shamisa":
            relations = RelationalLoss(config, width=encoder.width, graphs=graphs, factors=factors, merger=merger)
            paired = not config.local.enabled
            objective = ShamisaObjective(encoder, relations, terms=terms, keep_start=keep, paired_scales=paired)
        else:
            objective = RivalObjective(encoder, rival_loss(config), terms=terms, keep_start=keep)

    objective.settings = sections(config, "method", "seed", "model", "graphs", "transport", "loss", "slide", "rival")
    objective.settings["own"] = own_parts
    objective.settings[FINGERPRINTS] = _fingerprint_parts(graphs, terms, merger)
    # The settings hold nothing of such an encoder's weights, so those of this process may be any.
    objective.start.needs_saved_copy = not encoder.trained
    has_own_merger = merger is not None or not isinstance(config.graphs.merger, str)
    objective.uses_every_parameter = not (graphs or terms or has_own_merger or encoder.why_unstorable())
    return objective.train()


def _refuse_unusable(
    config: Config, encoder: object, graphs: Mapping[str, Graph], terms: Mapping[str, Term], merger: object
) -> None:
    if not isinstance(encoder, Encoder | None):
        raise ShamisaError(f"expected an Encoder, not {type(encoder)}; wrap a module in one, or use `load_encoder`")
    if not isinstance(graphs, Mapping) or not isinstance(terms, Mapping):
        raise ShamisaError('graphs and terms are logged by name, so give them as {"name": function}')
    parts: list[object] = [*graphs.values(), *terms.values()]
    if merger is not None:
        parts.append(merger)
    for part in parts:
        if not callable(part):
            raise ShamisaError(f"a graph, a term or a merger is a function or a module, not {type(part)}")

    has_own_merger = merger is not None or isinstance(config.graphs.merger, nn.Module)
    has_own_loss = type(config.loss) is not GraphVICReg
    if config.method != "shamisa" and (graphs or has_own_merger or has_own_loss):
        raise ShamisaError(
            f"the {config.method} method has no graphs, merger or graph loss; "
            'set method = "shamisa" to use them on its batches'
        )


def _own_parts(
    encoder: Encoder | None, graphs: Mapping[str, Graph], terms: Mapping[str, Term], merger: Merger | None
) -> dict[str, Any]:
    """What a resumed run can compare of the parts that were given."""
    parts: dict[str, Any] = {}
    if encoder is not None:
        parts["encoder"] = fingerprint(encoder) if encoder.trained else as_json(encoder.backbone)
    if graphs:
        parts["graphs"] = list(graphs)
    if terms:
        parts["terms"] = list(terms)
    if merger is not None:
        parts["merger"] = as_json(merger)
    return parts


def _fingerprint_parts(graphs: Mapping[str, Graph], terms: Mapping[str, Term], merger: Merger | None) -> dict[str, str]:
    """Return a digest of each given callable. Unlike the digest of the objective, it covers library functions too."""
    parts: dict[str, object] = {f"graphs.{name}": graph for name, graph in graphs.items()}
    parts |= {f"terms.{name}": term for name, term in terms.items()}
    if merger is not None:
        parts["merger"] = merger
    return {name: fingerprint_callable(part) for name, part in parts.items()}


def _encoder(model: ModelConfig) -> Encoder:
    if isinstance(model.backbone, nn.Module) and model.pretrained:
        # True is the setting's default, so it says nothing about a module.
        return Encoder(model.backbone)
    return Encoder(model.backbone, pretrained=model.pretrained)


def _with_projector(encoder: Encoder, model: ModelConfig) -> Encoder:
    if encoder.projector is None:
        projector = Projector(
            inputs=encoder.width,
            hidden=model.projector_hidden,
            outputs=model.projector_outputs,
            batch_norm=model.projector_batch_norm,
        )
        encoder.projector = projector.to(encoder.mean)
    return encoder


def _share_to_keep(encoder: Encoder, share: float) -> float:
    """``model.keep_pretrained``, unless the encoder is said to have nothing worth keeping."""
    if encoder.trained:
        return share
    if encoder.name is not None or encoder.pretrained is False:
        return 0.0
    if encoder.pretrained is None and share > 0 and rank() == 0:
        _log.warning(
            "Your backbone is taken to be pretrained: when training ends, its weights move %g of the way back to where "
            "they are now (model.keep_pretrained). Give encoder=Encoder(module, pretrained=True) to say so. If they "
            "are random, give pretrained=False, or model.pretrained = false for a module in model.backbone.",
            share,
        )
    return share


def _slide_objective(config: Config, encoder: Encoder, terms: Mapping[str, Term], keep: float) -> SlideObjective:
    assert encoder.projector is not None
    width = encoder.projector.settings["outputs"]
    predictor = Projector(inputs=width, hidden=config.model.projector_hidden, outputs=width, batch_norm=True)
    return SlideObjective(
        encoder,
        predictor,
        terms=terms,
        keep_start=keep,
        gamma=config.slide.gamma,
        temperature=config.slide.temperature,
        momentum=config.slide.momentum,
    )
