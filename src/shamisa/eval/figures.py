"""Figures of experiments, for a :class:`~shamisa.eval.report.Report`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from shamisa.data.images.reading import read_image
from shamisa.errors import import_extra
from shamisa.eval.gmad import GmadPair
from shamisa.report.figures import panel_grid

__all__ = ["gmad_pictures", "graph_pictures", "scatter_plots", "srcc_matrices", "training_curves", "tsne_plots"]

_MOST_PERPLEXITY = 30
_MARKERS = "o^s+x"


def scatter_plots(sets: Mapping[str, tuple[ArrayLike, ArrayLike]], *, lower_is_better: Collection[str] = ()) -> Figure:
    """Plot predictions against human scores.

    Args:
        sets: By each set's name, its predictions and its human scores, both ``(N,)``.
        lower_is_better: The names of the sets whose scores are given as a DMOS, which their axes then say.

    Returns:
        A figure with a panel for each set.

    Example:
        >>> scatter_plots({"pets": ([20, 70], [1, 5])}).axes[0].get_title()
        'pets'
    """
    figure, panels = panel_grid(len(sets), columns=3, size=(3.8, 3.4))
    for axes, (name, (predicted, human)) in zip(panels, sets.items(), strict=True):
        axes.scatter(np.asarray(predicted), np.asarray(human), s=8, alpha=0.6)
        axes.set_title(name, parse_math=False)
        scale = "DMOS (lower is better)" if name in lower_is_better else "score (higher is better)"
        axes.set(xlabel=f"predicted {scale}", ylabel=f"human {scale}")
    return figure


def graph_pictures(graphs: Mapping[str, ArrayLike]) -> Figure:
    """Show graphs as pictures of their edge weights.

    Args:
        graphs: By name, each ``(N, N)`` and not negative.

    Returns:
        A figure with a panel and a colour bar for each graph.

    Example:
        >>> graph_pictures({"loops": np.eye(4)}).axes[0].get_title()
        'loops'
    """
    figure, panels = panel_grid(len(graphs), columns=4, size=(3.0, 2.7))
    for axes, (name, graph) in zip(panels, graphs.items(), strict=True):
        picture = axes.imshow(np.asarray(graph), cmap="Blues", vmin=0)
        figure.colorbar(picture, shrink=0.8)
        axes.set(title=name, xticks=[], yticks=[])
    return figure


def training_curves(records: Sequence[Mapping[str, float]]) -> Figure:
    """Plot a run's log.

    Args:
        records: Each has its ``step``, and any other values.

    Returns:
        A figure with a panel for each value. The merger's weights share one.

    Example:
        >>> training_curves([{"step": 1, "loss": 3.0}, {"step": 2, "loss": 2.0}]).axes[0].get_title()
        'loss'
    """
    groups = _names_by_panel(records)
    figure, panels = panel_grid(len(groups), columns=4, size=(2.9, 2.0))
    for axes, (title, names) in zip(panels, groups.items(), strict=True):
        for name in names:
            steps = [record["step"] for record in records if name in record]
            values = [record[name] for record in records if name in record]
            axes.plot(steps, values, linewidth=0.8, label=name.removeprefix("weight/"))
        axes.set_title(title, fontsize=10)
        if len(names) > 1:
            axes.legend(fontsize=6, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.supxlabel("step", fontsize=10)
    return figure


def _names_by_panel(records: Sequence[Mapping[str, float]]) -> dict[str, list[str]]:
    names: list[str] = []
    for record in records:
        names += [name for name in record if name != "step" and name not in names]
    groups: dict[str, list[str]] = {}
    for name in names:
        title = "merger weights" if name.startswith("weight/") else name
        groups.setdefault(title, []).append(name)
    return groups


def tsne_plots(features: ArrayLike, *, kinds: Sequence[str], severities: ArrayLike | None = None) -> Figure:
    """Plot one t-SNE embedding. It needs scikit-learn, from the ``examples`` extra.

    Args:
        features: ``(N, D)``.
        kinds: Each image's distortion.
        severities: Each image's severity, ``(N,)``.

    Returns:
        A figure with a panel coloured by distortion and, given severities, another coloured by those.

    Example:
        >>> len(tsne_plots(np.diag(np.arange(8.0)), kinds=["blur", "noise"] * 4).axes)
        1
    """
    manifold = import_extra("sklearn.manifold", extra="examples")
    tsne = manifold.TSNE(perplexity=min(_MOST_PERPLEXITY, len(kinds) / 4), random_state=0)
    x, y = tsne.fit_transform(np.asarray(features)).T

    figure, panels = panel_grid(1 if severities is None else 2, columns=2, size=(5.9, 4.4))
    colors = matplotlib.colormaps["tab10"]
    for number, kind in enumerate(dict.fromkeys(kinds)):
        # When the colours run out, they start again with the next marker.
        turn, color = divmod(number, colors.N)
        chosen = np.array(kinds) == kind
        panels[0].scatter(
            x[chosen], y[chosen], s=12, color=colors(color), marker=_MARKERS[turn % len(_MARKERS)], label=kind
        )
    panels[0].legend(fontsize=6, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    if severities is not None:
        dots = panels[1].scatter(x, y, s=12, c=np.asarray(severities))
        figure.colorbar(dots, label="severity")
    for axes in panels:
        axes.set(xticks=[], yticks=[])
    return figure


def gmad_pictures(pairs: Sequence[GmadPair], paths: Sequence[Path], scores: ArrayLike) -> Figure:
    """Show the images of gMAD pairs.

    Args:
        pairs: From :func:`~shamisa.eval.gmad_pairs`.
        paths: The N files that they index.
        scores: Those files' human scores, ``(N,)``.

    Returns:
        A figure with the attacker's best images above its worst, each with its human score.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "grey.png")
        ...     Image.new("RGB", (32, 32), "grey").save(path)
        ...     figure = gmad_pictures([GmadPair(bin=0, best=1, worst=0)], [path, path], [1.5, 4.5])
        >>> figure.axes[0].get_title()
        'bin 1, best; human 4.5'
    """
    columns = len(pairs)
    figure, panels = panel_grid(2 * columns, columns=columns, size=(11.8 / columns, 11 / max(4, columns)))
    human = np.asarray(scores)
    for pair, upper, lower in zip(pairs, panels[:columns], panels[columns:], strict=True):
        for axes, role, index in ((upper, "best", pair.best), (lower, "worst", pair.worst)):
            axes.imshow(read_image(paths[index]))
            axes.set_title(f"bin {pair.bin + 1}, {role}; human {human[index]:.3g}", fontsize=8)
            axes.set_axis_off()
    return figure


def srcc_matrices(matrices: Mapping[str, ArrayLike], tasks: Sequence[str]) -> Figure:
    """Show the results of continual learning.

    Args:
        matrices: By each method's name, its :meth:`~shamisa.eval.ContinualResult.matrix`, ``(T, T)``.
        tasks: The T tasks' names, in order.

    Returns:
        A figure with a panel for each method: a row for each task learned, and a column for each task tested.

    Example:
        >>> srcc_matrices({"ours": [[0.9, 0.4], [0.8, 0.9]]}, ["blur", "noise"]).axes[0].get_ylabel()
        'after learning'
    """
    figure, panels = panel_grid(len(matrices), columns=3, size=(3.9, 3.6))
    for axes, (name, matrix) in zip(panels, matrices.items(), strict=True):
        # The colours stop short of the darkest blue, so that the numbers can be read.
        axes.imshow(matrix, cmap="Blues", vmin=0.3, vmax=1.4)
        for (row, column), value in np.ndenumerate(np.asarray(matrix)):
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8)
        axes.set_xticks(range(len(tasks)), tasks, rotation=30, fontsize=8, parse_math=False)
        axes.set_yticks(range(len(tasks)), tasks, fontsize=8, parse_math=False)
        axes.set(title=name, xlabel="tested on", ylabel="after learning")
    return figure
