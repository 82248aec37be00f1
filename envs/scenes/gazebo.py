"""World files of Gazebo (sdformat.org): static boxes and cylinders, seen from above.

- A static `box` or `cylinder` collision becomes its whole shadow on the ground, whatever its height or tilt.
- A circle becomes a polygon around it, with 8 to 64 sides. That stands out by at most 1 cm, up to a radius of
  8 m.
- Poses are relative to their parent. Those in `<state>` are in the world's frame and replace them, as in
  Gazebo Classic.
- Level planes, lights, visuals, settings, `sun` and `ground_plane` are passed over.
- Any other shape, include or actor is refused. So is a model that can move, a solid below z = 0, or a pose
  relative to another frame.
"""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
from shapely import MultiPolygon, Polygon

from handrail.envs.geometry.polygons import FARTHEST, free_space
from handrail.envs.scenes.documents import read_bytes
from handrail.envs.scenes.markup import Element, read_markup

BORDER = 2.0  # m of open ground around a world, its start and its goal
BULGE, MOST_SIDES = 0.01, 64  # m by which a cylinder's polygon may stand out, unless that takes more sides
OVERLAP = 1e-6  # m by which each solid grows, so that those that touch leave no crack
MOST_SOLIDS = 10_000
_READ = ("model", "link", "collision", "pose", "static", "include", "scale", "geometry")
_IN_A_WORLD = {"model", "include", "state", "light", "frame", "joint", "plugin", "gui", "scene", "physics"}
_IN_A_WORLD |= {"gravity", "magnetic_field", "atmosphere", "wind", "audio", "spherical_coordinates"}
_SCENERY = re.compile(r".*/(ground([_ ]|%20)plane|sun)(/\d+)?/?", re.IGNORECASE)
_CUBE = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
_ORIGIN = np.eye(4)
_ONLY = "only static boxes and cylinders are read"


def is_world(path: Path) -> bool:
    return path.suffix.lower() in (".world", ".sdf")


def free_region(
    world_file: Path | bytes,
    places: Sequence[shapely.Point] = (),
    outline: Polygon | None = None,
    obstacles: Sequence[Polygon] = (),
) -> Polygon | MultiPolygon:
    """The ground within `outline`, or else within a box around the solids and `places`, less the solids.

    With no places, it is the region with most room among the solids: a room, not the ground around it.
    """
    solids = read_solids(world_file)
    if outline is None:
        if not len(solids) and not places:
            raise ValueError("the world is empty; give the workspace an outline")
        bounds = shapely.total_bounds([*solids, *places])
        outline = shapely.box(*(bounds + BORDER * np.array([-1, -1, 1, 1])))
    space = free_space(outline, [*obstacles, *_merged(solids)])
    if places or not len(solids):
        return space
    parts, hull = shapely.get_parts(space), shapely.geometrycollections(solids).convex_hull
    return parts[np.argmax(shapely.area(shapely.intersection(parts, hull)))]


def read_solids(world_file: Path | bytes) -> np.ndarray:
    """For each collision shape, a convex polygon that holds its shadow on the ground."""
    root = read_markup(world_file if isinstance(world_file, bytes) else read_bytes(world_file))
    if root.tag != "sdf":
        root.refuse(f"a Gazebo world starts with <sdf>, not <{root.tag}>")
    world = root.one("world")
    for child in world.children:
        if child.tag not in _IN_A_WORLD and ":" not in child.tag:  # SDF leaves prefixed tags to other tools
            child.refuse(f"<{child.tag}> is not supported; {_ONLY}")
    state = world.optional("state")
    for child in state.children if state else ():
        if child.tag in ("insertions", "deletions", "model_state") and child.children:
            child.refuse(f"<{child.tag}> in a <state> is not supported")
    shadows = []
    for points in _shadows(world, _ORIGIN, state, static=False):
        shadows.append(points)
        if len(shadows) > MOST_SOLIDS:
            raise ValueError(f"a world may hold at most {MOST_SOLIDS:,} boxes and cylinders")
    return shapely.convex_hull(np.array([shapely.linestrings(it) for it in shadows], object))


def _merged(solids: np.ndarray) -> list[Polygon]:
    """Solids that overlap as one obstacle each, which `free_space` takes much faster."""
    union = shapely.union_all(solids)
    shapely.prepare(union)
    if not shapely.covers(union, shapely.buffer(solids, -OVERLAP / 2)).all():
        return list(solids)
    return list(shapely.get_parts(union))


def _shadows(parent: Element, frame: np.ndarray, state: Element | None, static: bool) -> Iterator[np.ndarray]:
    """The corners (n, 2) of each shape in the models of a world or a model, whose pose is `frame`.

    A pose is relative to the parent's, but one in the saved state is in the world's frame, and replaces it.
    """
    for include in parent.all("include"):
        if not _SCENERY.fullmatch(uri := include.one("uri").text.strip()):
            include.refuse(f"the included model {uri[:200]!r} is not read; paste its <model> in its place")
    for model, saved in _with_states(parent, state, "model"):
        if model.attributes.get("placement_frame"):
            model.refuse(f"the placement_frame of the model {model.name!r} is not supported")
        pose, stays = _placed(model, frame, parent, saved), static or _is_true(model.optional("static"))
        scale = saved and saved.optional("scale")
        for link, moved in _with_states(model, saved, "link"):
            link_pose = _placed(link, pose, model, moved)
            for collision in link.all("collision"):
                yield from _shadow(collision, link_pose, link, model.name, stays, scale)
        yield from _shadows(model, pose, saved, stays)


def _with_states(parent: Element, state: Element | None, tag: str) -> list[tuple[Element, Element | None]]:
    """Each child with this tag, and its saved state."""
    saved, children = {it.name: it for it in state.all(tag)} if state else {}, parent.all(tag)
    seen = set()
    for child in children:
        if child.name in seen and child.name in saved:
            child.refuse(f"a second {tag} is named {child.name!r}, so its <state> is ambiguous")
        seen.add(child.name)
    return [(child, saved.get(child.name)) for child in children]


def _shadow(
    collision: Element, frame: np.ndarray, link: Element, model: str, static: bool, scale: Element | None
) -> Iterator[np.ndarray]:
    geometry, pose = collision.one("geometry"), _placed(collision, frame, link)
    if len(geometry.children) != 1:
        geometry.refuse(f"a <geometry> of the model {model!r} must hold one shape")
    shape = geometry.children[0]
    if shape.tag == "plane":
        normal = pose[:3, :3] @ (it.numbers(3) if (it := shape.optional("normal")) else (0, 0, 1))
        if math.hypot(*normal[:2]) >= 1e-3 * normal[2]:
            shape.refuse(f"the <plane> of the model {model!r} is not level ground; {_ONLY}")
    elif shape.tag != "empty":
        factors = _lengths(scale, 3) if scale else [1.0, 1.0, 1.0]
        corners = _corners(shape, factors, model)
        if not static:
            collision.refuse(f"the model {model!r} can move, as it has no <static>true</static>; {_ONLY}")
        if scale and factors != [1, 1, 1] and not np.allclose(pose, frame, rtol=0):
            scale.refuse(
                f"the model {model!r} has both a <scale> and a collision with a pose; resize its shapes"
            )
        corners = corners @ pose[:3, :3].T + pose[:3, 3]
        if not np.abs(corners).max() <= FARTHEST:
            shape.refuse(f"the model {model!r} reaches beyond {FARTHEST:g} m from the origin")
        if corners[:, 2].max() <= 2 * OVERLAP:
            shape.refuse(f"the model {model!r} has a <{shape.tag}> below z = 0; if it is a floor, remove it")
        yield corners[:, :2].round(9)


def _corners(shape: Element, scale: list[float], model: str) -> np.ndarray:
    """Points (n, 3) whose hull holds the shape."""
    if shape.tag == "box":
        return _CUBE * (np.multiply(_lengths(shape.one("size"), 3), scale) + 2 * OVERLAP)
    if shape.tag != "cylinder":
        shape.refuse(f"the <{shape.tag}> of the model {model!r} is not supported; {_ONLY}")
    (radius,), (length,) = _lengths(shape.one("radius"), 1), _lengths(shape.one("length"), 1)
    return _prism(radius * max(scale[:2]) + OVERLAP, length * scale[2])


@lru_cache(maxsize=64)
def _prism(radius: float, length: float) -> np.ndarray:
    """Around a cylinder, with a face towards each axis, so that a row of them is no wider than it was."""
    enough = math.pi / math.acos(min(radius / (radius + BULGE), 1 - 1e-9))
    sides = min(max(4 * math.ceil(enough / 4), 8), MOST_SIDES)
    half = math.pi / sides
    ring = radius / math.cos(half) * np.exp(1j * half * np.arange(1, 2 * sides, 2))
    return np.array([(it.real, it.imag, z) for z in (-length / 2, length / 2) for it in ring])


def _lengths(element: Element, count: int) -> list[float]:
    values = element.numbers(count)
    if not 0 < min(values) <= max(values) <= FARTHEST:
        element.refuse(
            f"<{element.tag}> must be above 0 and at most {FARTHEST:g}, not {element.text.strip()}"
        )
    return values


def _is_true(flag: Element | None) -> bool:
    word = flag.text.strip().lower() if flag else "false"
    if flag and word not in ("true", "1", "false", "0"):
        flag.refuse(f"<{flag.tag}> must be true or false, not {word[:80]!r}")
    return word in ("true", "1")


def _placed(element: Element, frame: np.ndarray, parent: Element, saved: Element | None = None) -> np.ndarray:
    """The pose (4, 4) in the world of a model, link or collision, whose parent's is `frame`."""
    for child in element.children:
        if meant := _misspelt(child.tag):
            child.refuse(f"unknown element <{child.tag}>; did you mean <{meant}>?")
    if pose := saved and saved.optional("pose"):
        return _matrix(pose, "world")
    if pose := element.optional("pose"):
        return frame @ _matrix(pose, {"world": "world", "model": "__model__"}.get(parent.tag, parent.name))
    return frame


@lru_cache(maxsize=256)
def _misspelt(tag: str) -> str | None:
    near = [] if tag in _READ else difflib.get_close_matches(tag.lower(), _READ, 1, 0.8)
    return near[0] if near else None


def _matrix(pose: Element, parent: str) -> np.ndarray:
    """Roll about x, then pitch about y, then yaw about z, all fixed axes; or a quaternion."""
    frame = pose.attributes.get("relative_to") or pose.attributes.get("frame") or parent
    if frame != parent:
        pose.refuse(f"a pose relative to {frame!r} is not supported; give it relative to its parent")
    matrix, form = np.eye(4), pose.attributes.get("rotation_format", "euler_rpy")
    if form not in ("euler_rpy", "quat_xyzw"):
        pose.refuse(f"the rotation_format {form!r} is neither euler_rpy nor quat_xyzw")
    if not pose.text.strip():
        return matrix
    values = pose.numbers(6 if form == "euler_rpy" else 7)
    matrix[:3, 3], angles = values[:3], values[3:]
    if form == "quat_xyzw" and not any(angles):
        pose.refuse("a quaternion cannot be all zeros")
    if any(angles):
        from scipy.spatial.transform import Rotation

        degrees = _is_true(Element("pose degrees", {}, pose.line, pose.attributes.get("degrees", "false")))
        turn = Rotation.from_quat(angles) if len(angles) == 4 else Rotation.from_euler("xyz", angles, degrees)
        matrix[:3, :3] = turn.as_matrix()
    return matrix
