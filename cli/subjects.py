"""What a verdict is about, as the commands print it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.agents.policies import Task


def subject(task: "Task", source: Path | str) -> dict[str, Any]:
    """Plain values, read from the very task that was judged. `source` says where its scene came from."""
    import numpy as np  # --help does without

    parts: dict[str, Any] = {} if task.certifiable else {"env": str(task)}
    if task.scene and task.dynamics:
        workspace = task.scene.workspace
        parts |= {
            "scene": {
                "source": str(source),
                "bounds": workspace.bounds,
                "obstacles": len(workspace.interiors),
            },
            "robot": task.scene.to_dict()["robot"],
            "dynamics": task.dynamics.to_dict(),
            "disturbance": task.dynamics.disturbance,
        }
    if task.binding_digest:
        parts["binding"] = task.binding.source if task.binding else f"SHA-256 {task.binding_digest[:12]}…"
    if task.profile.record():  # a stored task knows too little of a user's spaces
        return parts
    with np.printoptions(threshold=12):  # a lidar's bounds would fill a screen
        return parts | {"observation_space": str(task.spaces[0]), "action_space": str(task.spaces[1])}


def in_words(parts: dict[str, Any]) -> str:
    """An indented line for each part."""
    return "\n".join(f"  {name.replace('_', ' ')}: {_words(part)}" for name, part in parts.items())


def _words(part: Any) -> str:
    if isinstance(part, dict):  # a source or a name comes first, and needs no label
        return ", ".join(it if isinstance(it, str) else f"{key} {it}" for key, it in part.items())
    return "none" if part is None else str(part)
