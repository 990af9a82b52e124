"""Level curves of a function on a grid, by marching squares."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

_Node = tuple[int, int]
_Edge = tuple[_Node, _Node]


def _link_crossed_edges(heights: np.ndarray, level: float) -> dict[_Edge, list[_Edge]]:
    """Return, for each grid edge that the curve crosses, the edges that it crosses before and after."""
    is_above = heights >= level
    corner_counts = np.sum([is_above[:-1, :-1], is_above[1:, :-1], is_above[1:, 1:], is_above[:-1, 1:]], axis=0)
    neighbors = defaultdict(list)
    for i, j in np.argwhere(corner_counts % 4).tolist():
        corners = [(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)]
        sides = zip(corners, [*corners[1:], corners[0]], strict=True)
        edges = [(min(a, b), max(a, b)) for a, b in sides if is_above[a] != is_above[b]]
        if len(edges) == 4 and (heights[i : i + 2, j : j + 2].mean() >= level) != is_above[i, j]:
            edges = [*edges[1:], edges[0]]  # at a saddle, the center decides which corners are connected
        for first, second in zip(edges[::2], edges[1::2], strict=True):
            neighbors[first].append(second)
            neighbors[second].append(first)
    return neighbors


def trace_level_curves(xs: np.ndarray, ys: np.ndarray, heights: np.ndarray, level: float) -> np.ndarray:
    """Return rows (x, y) along the curves where `heights[i, j]` is `level`. A row of NaN follows each curve."""
    neighbors, points = _link_crossed_edges(heights, level), []
    for start in sorted(neighbors, key=lambda edge: len(neighbors[edge])):  # an open curve starts at one of its ends
        path = [start]
        while neighbors[path[-1]]:
            path.append(neighbors[path[-1]].pop())
            neighbors[path[-1]].remove(path[-2])
        for a, b in path if path[1:] else ():
            weight = (level - heights[a]) / (heights[b] - heights[a])
            points.append([axis[a[k]] + weight * (axis[b[k]] - axis[a[k]]) for k, axis in enumerate((xs, ys))])
        points += [[np.nan, np.nan]] * (len(path) > 1)
    return np.array(points).reshape(-1, 2)
