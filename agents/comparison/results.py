"""Trains methods, and measures each on the same starts with the shield on and off."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handrail.agents.certificates import Certificate, certify
from handrail.agents.evaluation import Episodes, evaluate
from handrail.agents.runs import Run


@dataclass(frozen=True)
class Result:
    """A run, its episodes without and with the shield, and the certificate of its network alone."""

    run: Run
    bare: Episodes
    shielded: Episodes
    certificate: Certificate

    @property
    def needs_shield(self) -> bool:
        """Whether the method is meant to run behind the shield."""
        return "shield" in self.run.method

    @property
    def deployed(self) -> Episodes:
        return self.shielded if self.needs_shield else self.bare

    def record(self) -> dict[str, Any]:
        """The method's entry in results.json. Its top-level rates are those as it is meant to run."""
        return {
            **self.deployed.summary(),
            "training_collisions": self.run.training["collisions"],
            "max_penetration": self.certificate.max_penetration,
            "shield_off": self.bare.summary(),
            "shield_on": self.shielded.summary(),
            "certificate": self.certificate.summary(),
            **self.run.record(),
        }

    def write(self, folder: Path) -> None:
        replace(self.run, certificate=self.certificate).write(folder)


def measure(run: Run, starts: np.ndarray, seconds: float) -> Result:
    """Evaluate a run. A network with no certificate yet gets `seconds` of proof."""
    certificate = run.certificate or certify(run.policy, seconds=seconds)
    return Result(run, evaluate(run.policy, starts), evaluate(run.policy, starts, shielded=True), certificate)
