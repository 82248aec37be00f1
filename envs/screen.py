"""Shows a pygame surface in a window, or hands it over as an array."""

from typing import Any

import numpy as np


class Screen:
    """The output of one env. Copies and pickles of it start with no window."""

    def __init__(self, mode: str, fps: int) -> None:
        if mode not in ("human", "rgb_array"):
            raise ValueError(f"unknown render_mode {mode!r}; use 'human' or 'rgb_array'")
        self.mode, self.fps = mode, fps
        self._clock: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_clock": None}

    def show(self, surface: Any) -> np.ndarray:
        """The surface as RGB (height, width, 3). In human mode it also goes to the window, at `fps`."""
        import pygame

        if self.mode == "human":
            if self._clock is None or not pygame.display.get_init():
                pygame.display.init()
                pygame.display.set_caption("handrail")
                self._clock = pygame.time.Clock()
            window = pygame.display.get_surface()
            if window is None or window.get_size() != surface.get_size():
                window = pygame.display.set_mode(surface.get_size())
            window.blit(surface, (0, 0))
            pygame.event.pump()
            self._clock.tick(self.fps)
            pygame.display.flip()
        pixels = np.frombuffer(bytearray(pygame.image.tobytes(surface, "RGB")), np.uint8)
        return pixels.reshape(surface.get_height(), surface.get_width(), 3)

    def close(self) -> None:
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None
