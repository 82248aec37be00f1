"""Occupancy maps of ROS's `map_server`: a YAML file and the image that it names."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import shapely
from shapely import Polygon

from handrail.envs.maps.documents import Fields, Number, Pose, Positive, blamed_on, read_document
from handrail.envs.polygons import simplified

UNKNOWN_GREY = 205  # what map_saver writes for space that was never seen
MOST_PIXELS = 64_000_000
MOST_PIXEL_EDGES = 2_000_000
_Share = Annotated[Number, pydantic.Field(ge=0, le=1)]


class _Description(Fields):
    skips_other_keys = True  # as map_server does; other tools keep their own here

    image: str
    resolution: Positive
    origin: Pose
    negate: bool
    occupied_thresh: _Share
    free_thresh: _Share
    mode: Annotated[
        Literal["trinary", "scale", "raw"], pydantic.BeforeValidator(lambda mode: str(mode).lower())
    ] = "trinary"


def is_map(document: Any) -> bool:
    return isinstance(document, dict) and "image" in document and "workspace" not in document


def free_region(path: Path, point: shapely.Point | None = None, simplify: float | None = None) -> Polygon:
    """The free region at a point, or else the nearest; without a point, the largest.

    Its outline gives up at most `simplify` metres, by default one pixel, to have fewer edges.
    """
    with blamed_on(path):
        about = _Description.of(read_document(path))
        free = _free_pixels(about, path.parent / about.image)[::-1].T  # [x, y], from the lower left
        x, y, yaw = about.origin
        axes = about.resolution * np.array([[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])
        pixel = point and np.linalg.solve(axes.T, (point.x - x, point.y - y))
        region = _traced(_connected(free, pixel))
        region = simplified(region, 1.0 if simplify is None else simplify / about.resolution)
    # Elementwise, so that a vertex that two rings share is rounded alike in both.
    return shapely.transform(region, lambda it: it[:, :1] * axes[0] + it[:, 1:] * axes[1] + (x, y))


def _free_pixels(about: _Description, image: Path) -> np.ndarray:
    if about.free_thresh > about.occupied_thresh:
        raise ValueError(f"free_thresh {about.free_thresh} is above occupied_thresh {about.occupied_thresh}")
    if about.mode == "raw" and about.negate:
        raise ValueError("negate has no agreed meaning in raw mode; set it to 0")
    levels, white, opaque = _read_image(image)
    level = np.arange(white + 1)
    darkness = level if about.negate else white - level
    is_free = level == 0 if about.mode == "raw" else darkness / white < about.free_thresh
    if about.mode == "trinary":
        is_free &= np.round(darkness / white * 255) != 255 - UNKNOWN_GREY
    return is_free[levels] & opaque


def _read_image(path: Path) -> tuple[np.ndarray, int, np.ndarray]:
    """The brightness of each pixel as an integer, that of white, and whether each pixel is opaque."""
    from PIL import Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=("PPM", "PNG", "BMP")) as image,
        ):
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
            if image.mode == "F":
                raise ValueError("it holds floats")
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
                levels = np.asarray(image)
                return levels, 65535, levels != image.info.get("transparency", -1)
            channels = np.asarray(image.convert("RGBA"))
            return channels[..., :3].sum(axis=2, dtype=np.uint16), 3 * 255, channels[..., 3] == 255
    except FileNotFoundError:
        raise ValueError(f"image: {path} does not exist") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"image: {path} cannot be read as a PGM, PNG or BMP map: {error}") from None


def _connected(free: np.ndarray, pixel: np.ndarray | None) -> np.ndarray:
    """The free pixels that are joined by edges to the one nearest `pixel`, or the most that are joined."""
    from scipy import ndimage

    labels, count = ndimage.label(free)
    if count == 0:
        raise ValueError("no pixel is free; check negate, free_thresh and mode")
    if pixel is None:
        return labels == 1 + np.bincount(labels[free] - 1).argmax()
    column, row = np.clip(pixel, 0, np.subtract(free.shape, 1)).astype(int)
    if not free[column, row]:
        others = np.argwhere(free)
        column, row = others[np.abs(others - (column, row)).sum(axis=1).argmin()]
    return labels == labels[column, row]


def _traced(region: np.ndarray) -> Polygon:
    """The exact outline of connected pixels. It joins their edges, and so needs no overlay."""
    padded = np.pad(region, 1)
    upright = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])
    level = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])
    starts = np.concatenate([upright, level])
    if len(starts) > MOST_PIXEL_EDGES:
        raise ValueError(f"its walls are over {MOST_PIXEL_EDGES:,} pixels long; use a coarser map")
    ends = starts + np.repeat([(0, 1), (1, 0)], [len(upright), len(level)], axis=0)
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(np.stack([starts, ends], axis=1))))
    for face in faces[shapely.length(faces) == len(starts)]:
        if face.is_valid and face.area == np.count_nonzero(region):
            return face
    raise ValueError("the outline that was traced does not match the pixels")
