"""Nodes joined by curved, labelled arrows. Knows nothing of results."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.typing import ColorType
from numpy.typing import NDArray

from xcausal.plot.style import FONT_SIZE, INK, SMALL_FONT_SIZE, literal, wrapped

# Positions are in inches at the diagram's natural size, so that text and shapes can be fitted.
NODE_RADIUS = 0.13
_LETTER, _LINE = 0.072, 0.15
_BORDER = np.array([0.2, 0.1])


class Node(NamedTuple):
    """A disc, labelled on the side that faces away from the origin."""

    x: float
    y: float
    label: str = ""
    colour: ColorType = "white"


class Arrow(NamedTuple):
    """A link between two nodes, named by their keys."""

    start: Hashable
    end: Hashable
    colour: ColorType
    label: str = ""
    width: float = 2.2  # points
    bend: float = 0.16  # to the right of its way, as a share of its length
    ends: str | None = None  # a marker for both ends, in place of the head
    alpha: float = 1.0


def ring(names: Sequence[str], arrows: int = 0) -> dict[Hashable, Node]:
    """Nodes on a circle, clockwise from the top, which grows with them and their arrows."""
    radius = max(0.8, 0.3 + 0.12 * len(names), 0.25 * arrows**0.5)
    # An even number straddles the top, which leaves more room for labels.
    angles = 2 * np.pi * (np.arange(len(names)) - (len(names) % 2 == 0) / 2) / len(names)
    return {
        name: Node(radius * np.sin(angle), radius * np.cos(angle), wrapped(name))
        for name, angle in zip(names, angles, strict=True)
    }


def bounds(nodes: Mapping[Hashable, Node]) -> NDArray[np.float64]:
    """The lower left and upper right corners of the nodes with their labels."""
    corners = []
    for node in nodes.values():
        centre, half = _label_box(node)
        place = np.array([node.x, node.y])
        corners += [centre - half, centre + half, place - NODE_RADIUS, place + NODE_RADIUS]
    return np.array([np.min(corners, axis=0) - _BORDER, np.max(corners, axis=0) + _BORDER])


def draw_diagram(ax: Axes, nodes: Mapping[Hashable, Node], arrows: Sequence[Arrow]) -> None:
    """Draw the nodes, and the arrows in order, the last on top. Patches carry their keys as gid."""
    corners = bounds(nodes)
    ax.set(xlim=corners[:, 0], ylim=corners[:, 1], aspect="equal", xticks=[], yticks=[])
    ax.set_frame_on(False)
    for key, node in nodes.items():
        disc = Circle((node.x, node.y), NODE_RADIUS, fc=node.colour, ec=INK, lw=0.8, gid=str(key))
        ax.add_artist(disc).set_zorder(3)
        if node.label:
            x, y = _label_box(node)[0]
            ax.text(x, y, literal(node.label), ha="center", va="center", fontsize=FONT_SIZE)

    curves = [_curve(nodes[arrow.start], nodes[arrow.end], arrow.bend) for arrow in arrows]
    for arrow, curve in zip(arrows, curves, strict=True):
        _draw_arrow(ax, arrow, curve)
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0, "alpha": 0.9}
    for arrow, (x, y) in zip(arrows, _label_places(arrows, curves), strict=True):
        if arrow.label:
            text = ax.text(x, y, literal(arrow.label), ha="center", va="center", zorder=4)
            text.set(fontsize=SMALL_FONT_SIZE, bbox=plate, in_layout=False)


def _label_box(node: Node) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The centre and half-size of a node's label, just clear of the disc."""
    place, lines = np.array([node.x, node.y]), node.label.split("\n")
    half = np.array([_LETTER * max(map(len, lines)), _LINE * len(lines)]) / 2
    outward = place / np.hypot(*place) if place.any() else np.array([0.0, 1.0])
    return place + outward * (NODE_RADIUS + 0.08) + half * np.clip(1.6 * outward, -1, 1), half


def _curve(start: Node, end: Node, bend: float) -> NDArray[np.float64]:
    """Points along a parabola between two nodes, from rim to rim."""
    first, last = np.array([start.x, start.y]), np.array([end.x, end.y])
    dx, dy = last - first
    control = (first + last) / 2 + bend * np.array([dy, -dx])
    t = np.linspace(0, 1, 201)[:, None]
    points = (1 - t) ** 2 * first + 2 * t * (1 - t) * control + t**2 * last
    distance = np.minimum(np.hypot(*(points - first).T), np.hypot(*(points - last).T))
    return points[distance >= min(NODE_RADIUS + 0.035, 0.8 * distance.max())]


def _draw_arrow(ax: Axes, arrow: Arrow, curve: NDArray[np.float64]) -> None:
    first, middle, last = curve[0], curve[len(curve) // 2], curve[-1]
    control = 2 * middle - (first + last) / 2
    path = Path([first, control, last], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
    head = 4.5 + 1.3 * arrow.width
    shape = f"simple,tail_width={arrow.width},head_width={head},head_length={head}"
    patch = FancyArrowPatch(
        path=path,
        arrowstyle="-" if arrow.ends else shape,
        linewidth=arrow.width if arrow.ends else 0,
        color=arrow.colour,
        alpha=arrow.alpha,
        gid=f"{arrow.start} {arrow.ends or '>'} {arrow.end}",
        zorder=2,
    )
    ax.add_artist(patch).set_in_layout(False)
    if arrow.ends:
        # Set back from the rims, where they would hide the heads of other arrows.
        inset = len(curve) // 7
        (marks,) = ax.plot(
            *curve[[inset, -1 - inset]].T, ls="", marker=arrow.ends, alpha=arrow.alpha
        )
        marks.set(markersize=2.5 + 0.9 * arrow.width, mfc="white", mec=INK, mew=1.1, zorder=3.5)
        # A halo keeps a cross visible on a dark line.
        marks.set_path_effects([withStroke(linewidth=2.6, foreground="white")])


def _label_places(
    arrows: Sequence[Arrow], curves: Sequence[NDArray[np.float64]]
) -> list[NDArray[np.float64]]:
    """Put each label on its curve, near the middle but clear of other labels and curves."""
    places: list[NDArray[np.float64]] = []
    taken: list[tuple[NDArray[np.float64], int]] = []
    along = np.linspace(0.2, 0.8, 19)
    for index, (arrow, curve) in enumerate(zip(arrows, curves, strict=True)):
        options = curve[(along * len(curve)).astype(int)]
        cost = 0.3 * abs(along - 0.55)
        if arrow.label:
            for other in (*curves[:index], *curves[index + 1 :]):
                gap = np.linalg.norm(options[:, None] - other[::4], axis=-1).min(axis=1)
                cost += np.maximum(1 - gap / 0.1, 0)
            for place, letters in taken:
                room = [0.03 * (letters + len(arrow.label)) + 0.06, 0.14]
                cost += 10 * np.maximum(1 - (abs(options - place) / room).max(axis=1), 0)
            taken.append((options[cost.argmin()], len(arrow.label)))
        places.append(options[cost.argmin()])
    return places
