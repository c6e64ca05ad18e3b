"""A drawn tree, and the ensembles' errors as they grow."""

import textwrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.options import whole_number
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, RED, label, legend, literal, single
from betahat.report.views.trees import node_value
from betahat.trees.boosting.model import Boosted
from betahat.trees.cart.model import SingleTree
from betahat.trees.forest.model import Forest

_MOST_NODES = 25


@draws
def plot_tree(model: SingleTree, *, max_depth: int | None = None, ax: Axes | None = None) -> Figure:
    book, tree = model._rule_book, model._trees
    depth = (
        book.depth_that_fits(_MOST_NODES)
        if max_depth is None
        else whole_number("max_depth", max_depth, 1, 7)
    )
    levels = dict(book.in_reading_order(depth))
    is_leaf = tree.is_leaf
    lefts = tree.lefts
    tips = [node for node, level in levels.items() if is_leaf[node] or level == depth]
    across = {node: float(place) for place, node in enumerate(tips)}
    for node in sorted(levels.keys() - across.keys(), reverse=True):
        across[node] = (across[lefts[node]] + across[lefts[node] + 1]) / 2
    deepest = max(levels.values())
    figure, ax = single(ax, (max(1.35 * len(tips), 4), 1.15 * deepest + 1.3))
    depths = book.values.max(axis=0) if len(model.classes) > 2 else book.values[-1]  # of colour
    values = depths[list(levels)]
    for node, level in levels.items():
        if node:
            parent = int(book.parents[node])
            ax.plot(
                [across[parent], across[node], across[node]],
                [1 - level, 1 - level, -level],
                color=GREY,
                lw=0.9,
                zorder=0,
            )
        shade = colormaps["Blues"](
            0.05 + 0.45 * (depths[node] - values.min()) / (np.ptp(values) or 1)
        )
        lines = [
            literal(line)
            for line in textwrap.wrap(book.condition(node), 20, max_lines=3, placeholder="…")
        ]
        more = " …" if level == depth and not is_leaf[node] else ""
        value, size = literal(node_value(book, node)), f"(n {tree.covers[node]:,.0f}){more}"
        lines += [value, size] if len(model.classes) > 2 else [f"{value} {size}"]
        box = {
            "boxstyle": "round,pad=0.3",
            "facecolor": shade,
            "edgecolor": BLUE if is_leaf[node] else GREY,
        }
        ax.text(
            across[node], -level, "\n".join(lines), ha="center", va="center", fontsize=7.5, bbox=box
        )
    ax.set(xlim=(-0.6, len(tips) - 0.4), ylim=(-deepest - 0.4, 0.4))
    ax.set_axis_off()
    response, classes = model._blueprint.response, model.classes
    if len(classes) > 2:
        label(ax, f"Likeliest {response} in each node, and its probability")
    elif classes:
        label(ax, f"Probability that {response} is {classes[1]}, in each node")
    else:
        label(ax, f"Mean {response} in each node")
    return figure


@draws
def plot_forest(model: Forest, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    curve = model.oob_curve
    ax.plot(np.asarray(curve["n_estimators"]), np.asarray(curve[model._metric.name]), color=BLUE)
    label(ax, "Out-of-bag error as trees are added", "trees", model._metric.label)
    return figure


@draws
def plot_boosting(model: Boosted, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    for member in model._leading_members:  # one for each of several quantiles
        hidden = "_" if member.output else ""  # such a label stays out of the legend
        ax.plot(member.curve[0], color=BLUE, label=f"{hidden}training")
        if not np.isnan(member.curve[1, 0]):
            ax.plot(member.curve[1], color=RED, label=f"{hidden}validation")
            ax.axvline(member.rounds, color=GREY, lw=0.8, ls="--", label=f"{hidden}stopped")
        if levels := model._settings.several_quantiles:
            end = member.curve.shape[1] - 1
            ax.text(end, member.curve[0, end], f" {levels[member.output]:g}", va="center")
    legend(ax)
    label(ax, "Learning curve", "rounds", model._settings.objective.metric_label)
    return figure
