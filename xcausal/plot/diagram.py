"""Nodes joined by curved, labelled arrows. Knows nothing of results."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.typing import ColorType
from scipy.optimize import isotonic_regression

from xcausal.kernels.compiling import Floats
from xcausal.plot.style import FONT_SIZE, INK, SMALL_FONT_SIZE, literal, wrapped

# Positions are in inches at the diagram's natural size, so that text and shapes can be fitted.
NODE_RADIUS = 0.13
_HUB_RADIUS = 0.24
_GAP = 0.035  # between a disc and its arrows
_HEAD_ROOM, _MOST_TURN = 0.03, 0.4  # inches, and radians beyond the ends' own range
_LETTER, _LINE = 0.072, 0.15
_BORDER = np.array([0.2, 0.1])


class Node(NamedTuple):
    """A disc, labelled on the side that faces away from the origin, or else below."""

    x: float
    y: float
    label: str = ""
    colour: ColorType = "white"
    radius: float = NODE_RADIUS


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


def ring(names: Sequence[str], arrows: int, busiest: int) -> dict[Hashable, Node]:
    """Nodes on a circle, clockwise from the top.

    It grows with the nodes, their ``arrows``, and the number that enter the ``busiest`` of them.
    """
    for_heads = min(0.02 * busiest, 0.22) * len(names)
    radius = max(0.8, 0.3 + 0.12 * len(names), 0.25 * arrows**0.5, for_heads)
    # An even number straddles the top, which leaves more room for labels.
    angles = 2 * np.pi * (np.arange(len(names)) - (len(names) % 2 == 0) / 2) / len(names)
    return {
        name: Node(radius * np.sin(angle), radius * np.cos(angle), wrapped(name))
        for name, angle in zip(names, angles, strict=True)
    }


def fan(centre: str, names: Sequence[str]) -> dict[Hashable, Node]:
    """One node in the middle, and the others on an arc that leaves room for its label below."""
    others = [name for name in names if name != centre]
    radius = max(1.15, 0.5 + 0.13 * len(others))
    reach = np.radians(min(25 * (len(others) - 1), 100))
    nodes: dict[Hashable, Node] = {centre: Node(0, 0, wrapped(centre), radius=_HUB_RADIUS)}
    for name, angle in zip(others, np.linspace(-reach, reach, len(others)), strict=True):
        nodes[name] = Node(radius * np.sin(angle), radius * np.cos(angle), wrapped(name))
    return nodes


def bounds(nodes: Mapping[Hashable, Node]) -> Floats:
    """The lower left and upper right corners of the nodes with their labels."""
    corners = []
    for node in nodes.values():
        centre, half = _label_box(node)
        place = np.array([node.x, node.y])
        corners += [centre - half, centre + half, place - node.radius, place + node.radius]
    return np.array([np.min(corners, axis=0) - _BORDER, np.max(corners, axis=0) + _BORDER])


def draw_diagram(
    ax: Axes, nodes: Mapping[Hashable, Node], arrows: Sequence[Arrow], spread: bool = False
) -> None:
    """Draw the nodes, and the arrows in order, the last on top. Patches carry their keys as gid.

    ``spread`` moves the arrows' ends apart around each node, so that no head lies on another.
    """
    corners = bounds(nodes)
    ax.set(xlim=corners[:, 0], ylim=corners[:, 1], aspect="equal", xticks=[], yticks=[])
    ax.set_frame_on(False)
    for key, node in nodes.items():
        disc = Circle((node.x, node.y), node.radius, fc=node.colour, ec=INK, lw=0.8, gid=str(key))
        ax.add_artist(disc).set_zorder(3)
        if node.label:
            x, y = _label_box(node)[0]
            ax.text(x, y, literal(node.label), ha="center", va="center", fontsize=FONT_SIZE)

    curves = [_curve(nodes[arrow.start], nodes[arrow.end], arrow.bend) for arrow in arrows]
    if spread:
        curves = _spread(nodes, arrows, curves)
    for arrow, curve in zip(arrows, curves, strict=True):
        _draw_arrow(ax, arrow, curve)
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0, "alpha": 0.9}
    for arrow, (x, y) in zip(arrows, _label_places(arrows, curves), strict=True):
        if arrow.label:
            text = ax.text(x, y, literal(arrow.label), ha="center", va="center", zorder=4)
            text.set(fontsize=SMALL_FONT_SIZE, bbox=plate, in_layout=False)


def _label_box(node: Node) -> tuple[Floats, Floats]:
    """The centre and half-size of a node's label, just clear of the disc."""
    place, lines = np.array([node.x, node.y]), node.label.split("\n")
    half = np.array([_LETTER * max(map(len, lines)), _LINE * len(lines)]) / 2
    outward = place / np.hypot(*place) if place.any() else np.array([0.0, -1.0])
    return place + outward * (node.radius + 0.08) + half * np.clip(1.6 * outward, -1, 1), half


def _curve(start: Node, end: Node, bend: float) -> Floats:
    """Points along a parabola between two nodes, from rim to rim."""
    first, last = np.array([start.x, start.y]), np.array([end.x, end.y])
    dx, dy = last - first
    control = (first + last) / 2 + bend * np.array([dy, -dx])
    points = _parabola(first, control, last)
    clear = np.minimum(
        np.hypot(*(points - first).T) / (start.radius + _GAP),
        np.hypot(*(points - last).T) / (end.radius + _GAP),
    )
    return points[clear >= min(1, 0.8 * clear.max())]


def _parabola(first: Floats, control: Floats, last: Floats) -> Floats:
    t = np.linspace(0, 1, 201)[:, None]
    return (1 - t) ** 2 * first + 2 * t * (1 - t) * control + t**2 * last


def _control(curve: Floats) -> Floats:
    return 2 * curve[len(curve) // 2] - (curve[0] + curve[-1]) / 2


def _head_size(arrow: Arrow) -> float:
    """In points."""
    return 4.5 + 1.3 * arrow.width


def _spread(
    nodes: Mapping[Hashable, Node], arrows: Sequence[Arrow], curves: Sequence[Floats]
) -> list[Floats]:
    """The curves, with the ends that meet at a node side by side."""
    ends = np.array([curve[[0, -1]] for curve in curves]).reshape(-1, 2)
    keys = [key for arrow in arrows for key in (arrow.start, arrow.end)]
    points = [(a.width, a.width if a.ends else _head_size(a)) for a in arrows]
    widths = (np.ravel(points) + 0.8) / 72
    for key, node in nodes.items():
        here = [k for k, other in enumerate(keys) if other == key]
        if len(here) > 1:
            ends[here] = _side_by_side(node, ends[here], widths[here])
    pairs = zip(curves, ends.reshape(-1, 2, 2), strict=True)
    return [_parabola(first, _control(curve), last) for curve, (first, last) in pairs]


def _side_by_side(node: Node, ends: Floats, widths: Floats) -> Floats:
    """Ends turned about a node as little as their widths need, and set back if the rim is full."""
    offsets = (ends - [node.x, node.y]) @ [1, 1j]
    middle = np.angle(offsets.sum())
    angles = np.angle(offsets * np.exp(-1j * middle))
    order = np.argsort(angles)
    needed = np.cumsum(widths[order]) - widths[order] / 2
    # Heads are widest at their base, some way out from the rim.
    reach = max(node.radius + _GAP + _HEAD_ROOM, np.ptp(needed) / (np.ptp(angles) + _MOST_TURN))
    least = needed / reach
    angles[order] = isotonic_regression(angles[order] - least).x + least
    moved = (reach - _HEAD_ROOM) * np.exp(1j * (angles + middle))
    return np.c_[node.x + moved.real, node.y + moved.imag]


def _draw_arrow(ax: Axes, arrow: Arrow, curve: Floats) -> None:
    path = Path([curve[0], _control(curve), curve[-1]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
    head = _head_size(arrow)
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


def _label_places(arrows: Sequence[Arrow], curves: Sequence[Floats]) -> list[Floats]:
    """Put each label on its curve, near the middle but clear of other labels and curves."""
    places: list[Floats] = []
    taken: list[tuple[Floats, int]] = []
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
