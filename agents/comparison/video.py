"""Policies side by side, from the same starts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from handrail.agents.playback import play_episode, rendered_env
from handrail.agents.policy import Policy
from handrail.envs.drawing import TEXT, WALL, pygame
from handrail.envs.screen import Screen

PANEL_WIDTH, HEADER, COLUMNS = 340, 46, 3  # pixels, pixels, panels
LONGEST_EPISODE, PAUSE = 90, 12  # frames


class Panel(NamedTuple):
    policy: Policy
    shielded: bool
    title: str
    caption: str


def side_by_side(panels: Sequence[Panel], starts: np.ndarray) -> Iterator[np.ndarray]:
    """RGB frames. A panel whose episode has ended waits for the others."""
    envs = [
        rendered_env(
            p.policy.scene, p.policy.dynamics, p.shielded, "rgb_array", max_episode_steps=LONGEST_EPISODE
        )
        for p in panels
    ]
    for start in starts:
        episodes = [
            play_episode(env, panel.policy.act_once, seed=0, options={"state": start})
            for env, panel in zip(envs, panels, strict=True)
        ]
        while [episode for episode in episodes if next(episode, None) is not None]:
            frame = _tiled(
                [_titled(np.asarray(env.render()), panel) for env, panel in zip(envs, panels, strict=True)]
            )
            yield frame
        yield from [frame] * PAUSE


def _titled(frame: np.ndarray, panel: Panel) -> np.ndarray:
    height = frame.shape[0] * PANEL_WIDTH // frame.shape[1]
    picture = pygame.image.frombuffer(frame.data, (frame.shape[1], frame.shape[0]), "RGB")
    surface = pygame.Surface((PANEL_WIDTH, HEADER + height))
    surface.fill(WALL)
    surface.blit(pygame.transform.smoothscale(picture, (PANEL_WIDTH, height)), (0, HEADER))
    surface.blit(pygame.font.Font(None, 26).render(panel.title, True, TEXT), (10, 10))
    surface.blit(pygame.font.Font(None, 20).render(panel.caption, True, (190, 198, 212)), (10, 33))
    return Screen("rgb_array", 0).show(surface)


def _tiled(tiles: list[np.ndarray]) -> np.ndarray:
    columns = min(COLUMNS, len(tiles))
    tiles = tiles + [np.full_like(tiles[0], WALL)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])
