"""PPO behind the shield, with a penalty for each intervention so that it does not come to rely on it."""

from dataclasses import dataclass

from handrail.agents.policy import AnyPolicy
from handrail.agents.tasks import Task
from handrail.agents.training.experience import Experience
from handrail.agents.training.imitation import Progress, no_progress
from handrail.agents.training.ppo import ShieldedPPOSettings, train_ppo


@dataclass(frozen=True)
class ShieldPenaltySettings(ShieldedPPOSettings):
    intervention_penalty: float = 0.2


def train_shield_penalty(
    task: Task, settings: ShieldPenaltySettings, seed: int, progress: Progress = no_progress
) -> tuple[AnyPolicy, Experience]:
    return train_ppo(task, settings, seed, progress)
