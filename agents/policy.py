"""A neural policy with the scene, dynamics and observation encoding that it was made for."""

from dataclasses import dataclass, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from handrail.agents.networks import Network
from handrail.envs.checks import field_errors
from handrail.envs.dynamics import Dynamics
from handrail.envs.observation import Encoding, encoding_of, observe
from handrail.envs.scene import Scene, as_scene
from handrail.envs.simulator import as_dynamics

SHIPPED = Path(str(files("handrail.agents"))) / "shipped"


@dataclass(frozen=True)
class Policy:
    """action = clip(network(observation), −1, 1), all in float32."""

    network: Network
    scene: Scene
    dynamics: Dynamics
    encoding: Encoding

    def __post_init__(self) -> None:
        needed = self.dynamics.state_size + 1, self.dynamics.action_size
        if (self.network.inputs, self.network.outputs) != needed:
            raise ValueError(
                f"a policy for {self.dynamics.name} dynamics maps {needed[0]} observations to {needed[1]} "
                f"actions; this network maps {self.network.inputs} to {self.network.outputs}"
            )

    @classmethod
    def of(cls, network: Network, scene: Scene, dynamics: Dynamics) -> "Policy":
        """The policy that feeds `network` the observations of an env with this scene."""
        return cls(network, scene, dynamics, encoding_of(scene))

    def act(self, states: ArrayLike) -> np.ndarray:
        """Actions (n, m) in [−1, 1] for states (n, d)."""
        states = np.array(states, dtype=float, order="C")
        size = self.dynamics.state_size
        if states.ndim != 2 or states.shape[1] != size or not np.isfinite(states).all():
            raise ValueError(f"states must be finite and have shape (n, {size}); got shape {states.shape}")
        return self.predict(observe(self.encoding, states, self.dynamics.q_limits))[0]

    def act_once(self, state: ArrayLike) -> np.ndarray:
        """The action for one state."""
        return self.act(np.asarray(state)[None])[0]

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, None]:
        """As in Stable-Baselines3, for one observation or a batch. The action is always deterministic."""
        observation = np.asarray(observation, dtype=np.float32)
        actions = np.clip(self.network(np.atleast_2d(observation)), -1, 1)
        return actions[0] if observation.ndim == 1 else actions, None

    def write(self, folder: Path) -> None:
        """Write policy.onnx and policy.json into a folder."""
        self.network.save(folder / "policy.onnx")
        fields = _PolicyFile(
            version=1,
            scene=self.scene.to_dict(),
            dynamics=self.dynamics.to_dict(),
            encoding=self.encoding._asdict(),
        )
        (folder / "policy.json").write_text(fields.model_dump_json(), encoding="utf-8")


class _PolicyFile(pydantic.BaseModel, extra="forbid"):
    version: Literal[1]
    scene: dict[str, Any]
    dynamics: dict[str, Any]
    encoding: dict[str, pydantic.FiniteFloat]


def locate_policy(source: str | PathLike[str]) -> Path:
    """The file or folder at `source`, or else the shipped policy of that name."""
    shipped = {folder.name: folder for folder in sorted(SHIPPED.glob("*/"))}
    if Path(source).exists():
        return Path(source)
    if str(source) in shipped:
        return shipped[str(source)]
    raise ValueError(f"{source}: no such run folder or file; the shipped policies are {', '.join(shipped)}")


def load_policy(
    source: str | PathLike[str],
    scene: Scene | str | PathLike[str] | None = None,
    normalize: str | PathLike[str] | None = None,
    dynamics: Dynamics | str | None = None,
) -> Policy:
    """Read a shipped policy, a run folder, an ONNX file or a Stable-Baselines3 zip.

    A run folder records its scene and encoding; with `scene` it is moved there and keeps the encoding.
    A bare network is taken to see the observations of `scene`, by default the H, with `dynamics`, by
    default the scene's. `normalize` is the
    `VecNormalize` file of a zip. Those two are pickles, which run code: load only ones that you trust.
    """
    path = locate_policy(source)
    if path.suffix == ".zip" and path.is_file():
        return _bare(Network.from_sb3(path, normalize), as_scene(scene), dynamics)
    if normalize is not None:
        raise ValueError(f"{path}: `normalize` belongs to a Stable-Baselines3 zip")
    if path.name == "policy.onnx" and path.with_suffix(".json").exists():
        path = path.parent
    if path.is_file():
        return _bare(Network.load(path), as_scene(scene), dynamics)
    policy = _read_run(path, dynamics)
    return policy if scene is None else replace(policy, scene=as_scene(scene))


def _bare(network: Network, scene: Scene, dynamics: Dynamics | str | None) -> Policy:
    return Policy.of(network, scene, as_dynamics(scene, dynamics))


def _dynamics_for(stored: dict[str, Any], given: Dynamics | str | None) -> Dynamics:
    if isinstance(given, Dynamics):
        return given
    if stored.get("name") == "custom":
        raise ValueError(
            "this policy has custom dynamics, and a run folder holds no code: "
            "give them again, in Python, with load_policy(folder, dynamics=...)"
        )
    moves = Dynamics.from_dict(stored)
    return moves.renamed(given or moves.name)


def _read_run(folder: Path, dynamics: Dynamics | str | None) -> Policy:
    path = folder / "policy.json"
    if not path.is_file():
        raise ValueError(f"{folder}: not a run folder, as it has no policy.json")
    try:
        fields = _PolicyFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
        parts = (
            Scene.from_dict(fields.scene),
            _dynamics_for(fields.dynamics, dynamics),
            Encoding(**fields.encoding),
        )
    except pydantic.ValidationError as error:
        raise ValueError(f"{path}: {field_errors(error)}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    return Policy(Network.load(folder / "policy.onnx"), *parts)
