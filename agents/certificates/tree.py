"""A cover of the states by boxes, as a binary tree. It cannot have a gap: a split keeps both halves.

The tree is one code for each node, level by level: the axis along which it is halved, or a leaf's kind.
"""

from collections.abc import Iterator

import numpy as np

from handrail.agents.reach.boxes import halved, root_cell
from handrail.envs.scene import Scene

CLOSED, OPEN = -1, -2
MOST_NODES = 2**23
MOST_LEVELS = 200


def leaves(
    codes: np.ndarray, scene: Scene, kind: int, q_limits: tuple[float, ...] = ()
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The corners of the leaves of one kind, a level at a time. Raises if the codes are not a whole tree."""
    low, high = root_cell(scene, q_limits)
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
