"""The penalty h of Failing with Grace, Section 3.3, as a differentiable function of a network."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from handrail.agents.reach.cells import Cover
from handrail.agents.reach.reach_sets import observation_bounds
from handrail.envs import Dynamics, Scene
from handrail.envs.observation import encoding_of


def propagate_intervals(module: nn.Sequential, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Interval bound propagation. Every layer that is not linear must be an increasing function."""
    for layer in module:
        if isinstance(layer, nn.Linear):
            centre, radius = layer((low + high) / 2), (high - low) / 2 @ layer.weight.abs().T
            low, high = centre - radius, centre + radius
        else:
            low, high = layer(low), layer(high)
    return low, high


def linearised_range(module: nn.Sequential, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """A first-order estimate of the affine bounds. It steers training and proves nothing."""
    centre = ((low + high) / 2)[:, None]
    outputs = module(torch.cat([centre, centre + torch.diag_embed((high - low) / 2)], dim=1))
    radius = (outputs[:, 1:] - outputs[:, :1]).abs().sum(dim=1)
    return (outputs[:, 0] - radius).clamp(-1, 1), (outputs[:, 0] + radius).clamp(-1, 1)


class SafeVolume:
    """The volume that a box shares with a cover's safe cells, from a table of running sums.

    Lengths are in least cells. The table holds three turns of θ, so a box may cross 0 or 2π.
    """

    def __init__(self, cover: Cover) -> None:
        marks = np.zeros(np.add(cover.tree.shape, 1))
        ends = np.stack(cover.tree.spans(cover.safe))
        for i, j, k in itertools.product((0, 1), repeat=3):
            np.add.at(marks, (ends[i, :, 0], ends[j, :, 1], ends[k, :, 2]), (-1) ** (i + j + k))
        safe = np.tile(_running_sums(marks)[:-1, :-1, :-1], 3)
        self.table = torch.from_numpy(_running_sums(np.pad(safe, (1, 0))))[None, None]
        self.origin = torch.tensor([0, 0, -cover.tree.shape[2]])
        self.corners = torch.tensor(list(itertools.product((0.0, 1.0), repeat=3)), dtype=torch.float64)
        self.signs = (2 * self.corners - 1).prod(dim=1)

    def __call__(self, low: Tensor, high: Tensor) -> Tensor:
        corners = low[:, None] + (high - low)[:, None] * self.corners - self.origin
        unit = 2 * corners / (torch.tensor(self.table.shape[2:]) - 1) - 1
        sums = nn.functional.grid_sample(
            self.table, unit.flip(-1)[None, None], padding_mode="border", align_corners=True
        )
        return sums[0, 0, 0] @ self.signs


def _running_sums(values: np.ndarray) -> np.ndarray:
    return values.cumsum(axis=0).cumsum(axis=1).cumsum(axis=2)


class Penalty:
    """V(C′)² for each cell, where V = vol(C′)^⅓ − vol(C′ ∩ safe cells)^⅓ and C′ is its reach set."""

    def __init__(self, scene: Scene, dynamics: Dynamics, cover: Cover, method: str) -> None:
        self.encoding, self.dynamics, self.cover = encoding_of(scene), dynamics, cover
        self.action_range = propagate_intervals if method == "interval" else linearised_range
        self.safe_volume = SafeVolume(cover)
        self.pitch = torch.tensor(np.subtract(cover.tree.high, cover.tree.low) / cover.tree.shape)
        self.unit = (float(self.pitch.prod()) / (2 * math.pi)) ** (1 / 3)  # the paper's δ scales θ by 1 / 2π

    def __call__(self, module: nn.Sequential, low: np.ndarray, high: np.ndarray) -> Tensor:
        seen = (torch.from_numpy(side).float() for side in observation_bounds(self.encoding, low, high))
        least, most = self.action_range(module, *seen)
        reach_low, reach_high = self._moved(low, least, -1), self._moved(high, most, 1)
        whole, safe = (reach_high - reach_low).prod(dim=1), self.safe_volume(reach_low, reach_high)
        # The offset keeps the cube root's slope finite.
        return (self.unit * ((whole + 1e-2) ** (1 / 3) - (safe + 1e-2) ** (1 / 3))).square()

    def _moved(self, corner: np.ndarray, action: Tensor, side: int) -> Tensor:
        """A corner of the reach set, in least cells."""
        step = torch.tensor(self.dynamics.max_step) * (
            action + side * self.dynamics.disturbance * action.abs()
        )
        return (torch.from_numpy(corner + self.dynamics.drift - self.cover.tree.low) + step) / self.pitch
