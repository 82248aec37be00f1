"""Proofs that a policy never collides, or bounds on how deeply it can. The trainer is in `.training`."""

from handrail.agents.certificates.certificate import Certificate, Collision
from handrail.agents.certificates.checker import check
from handrail.agents.certificates.drawing import draw_certificate
from handrail.agents.certificates.prover import certify

__all__ = ["Certificate", "Collision", "certify", "check", "draw_certificate"]
