"""Decides which pixels of a map's image are free. A pixel is, only if ROS 1 and Nav2 both say so.

A pixel's *occupancy* is 1 less its brightness, or with `negate` the brightness itself. For a coloured pixel
ROS 1 takes the mean and Nav2 the luma. Here it must be free by both. All that is not free is wall.

| `mode` | A pixel is free if it is opaque and |
|---|---|
| `trinary`, the default | its occupancy is below `free_thresh`, and it is not grey 205 (50 with `negate`) |
| `scale` | its occupancy is below `free_thresh` |
| `raw` | its value is 0; `negate` is refused |

Grey 205 marks unknown space, which `map_server` lets through at a `free_thresh` of 0.25. We block it, and in
a JPEG every grey within 16 shades of it.
"""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

UNKNOWN_GREY = 205  # what map_saver writes for space that was never seen
JPEG_BLUR = 16  # shades by which compression may have moved that grey
MOST_PIXELS = 64_000_000
LUMA = (299, 587, 114)  # thousandths of red, green and blue, by Rec. 601


class Shades(NamedTuple):
    """The brightness of each pixel, as map servers measure it."""

    mean: np.ndarray  # of the colours, from 0 to `white`: the rule of ROS 1 and of Nav2's earlier releases
    white: int
    lumas: tuple[np.ndarray, ...]  # Nav2's present rule, in 8 bits, rounded down and up; none if it is `mean`
    opaque: np.ndarray
    lossy: bool


def free_pixels(shades: Shades, mode: str, negate: bool, free_thresh: float) -> np.ndarray:
    """For each pixel, whether it is free, given the fields of the map's YAML file."""
    if mode == "raw":
        return (shades.mean == 0) & shades.opaque

    def occupancy(white: int) -> np.ndarray:
        levels = np.arange(white + 1)
        return (levels if negate else white - levels) / white

    is_free = occupancy(shades.white) < free_thresh
    if mode == "trinary":
        is_free &= (
            np.abs(np.round(255 * (1 - occupancy(shades.white))) - UNKNOWN_GREY) > JPEG_BLUR * shades.lossy
        )
    free = is_free[shades.mean] & shades.opaque
    for luma in shades.lumas:
        free &= (occupancy(255) < free_thresh)[luma]
    return free


def read_shades(path: Path) -> Shades:
    from PIL import Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=("PPM", "PNG", "BMP", "JPEG", "GIF")) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has over {MOST_PIXELS:,} pixels; crop it, or use a coarser map")
            if image.mode == "F":
                raise ValueError("it holds floats")
            return _shades(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as a PGM, PNG, BMP, GIF or JPEG map: {error}") from None


def _shades(image: Any) -> Shades:
    lossy = image.format in ("JPEG", "MPO")
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
        levels = np.asarray(image)
        return Shades(
            levels, 65535, _rounded(levels, 257), levels != image.info.get("transparency", -1), lossy
        )
    if image.format == "PNG" and "transparency" in image.info:
        image.info["transparency"] = _in_eight_bits(image.info["transparency"], image.tile[0][3])
    if image.mode in ("1", "L", "LA"):
        grey, alpha = map(np.asarray, image.convert("LA").split())
        return Shades(grey, 255, (), alpha == 255, lossy)
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    luma = red * np.uint32(LUMA[0]) + green * np.uint32(LUMA[1]) + blue * np.uint32(LUMA[2])
    return Shades(red.astype(np.uint16) + green + blue, 3 * 255, _rounded(luma, 1000), alpha == 255, lossy)


def _in_eight_bits(transparent: Any, layout: str) -> Any:
    """Pillow scales a PNG's pixels to 8 bits, but not the colour that stands for transparent."""
    if layout == "RGB;16B":
        return tuple(channel >> 8 for channel in transparent)
    scale = {"1": 255, "L;2": 85, "L;4": 17}.get(layout)
    return min(transparent * scale, 255) if scale else transparent


def _rounded(levels: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
    whole, rest = np.divmod(levels, unit)
    return whole.astype(np.uint8), (whole + (rest > 0)).astype(np.uint8)
