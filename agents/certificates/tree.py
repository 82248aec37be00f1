"""A cover of the states by boxes, as a binary tree. It cannot have a gap: a split keeps both halves.

The tree is one code for each node, level by level: the axis along which it is halved, or a leaf's kind.
"""

from collections.abc import Iterator

import numpy as np

from handrail.envs.geometry import TAU
from handrail.envs.scene import Scene

CLOSED, OPEN = -1, -2
MOST_NODES = 2**23
MOST_LEVELS = 200


def root_cell(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The corners (1, d) of a box that holds every safe state."""
    left, bottom, right, top = scene.bounds
    return np.array([[left, bottom, 0.0]]), np.array([[right, top, np.nextafter(TAU, 7)]])


def halved(low: np.ndarray, high: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The halves of boxes (n, d): rows 2i and 2i + 1 come from box i, and share a face exactly."""
    rows = np.arange(len(low))
    middle = (low[rows, axes] + high[rows, axes]) / 2
    low, high = np.repeat(low, 2, axis=0), np.repeat(high, 2, axis=0)
    high[2 * rows, axes] = low[2 * rows + 1, axes] = middle
    return low, high


def leaves(codes: np.ndarray, scene: Scene, kind: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The corners of the leaves of one kind, a level at a time. Raises if the codes are not a whole tree."""
    low, high = root_cell(scene)
    if not np.all((codes >= OPEN) & (codes < low.shape[1])):
        raise ValueError("a cell is halved along an axis that the states do not have")
    for _ in range(MOST_LEVELS):
        level, codes = codes[: len(low)], codes[len(low) :]
        if len(level) < len(low):
            raise ValueError("the cells do not cover the safe set: one is missing")
        yield low[level == kind], high[level == kind]
        low, high = halved(low[level >= 0], high[level >= 0], level[level >= 0])
        if len(low) == 0:
            break
    if len(codes) or len(low):
        raise ValueError(f"the cells do not form one tree of at most {MOST_LEVELS} levels")
