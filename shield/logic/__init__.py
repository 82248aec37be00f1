"""Differential dynamic logic: reading, proving and monitoring hybrid programs. See docs/models.md."""

from handrail.shield.logic.archive import load_models, parse_models
from handrail.shield.logic.model import FLOAT32_ROUNDING, FLOAT64_ROUNDING, TOLERANCE, Model
from handrail.shield.logic.modelplex import DURATION, Monitor, after
from handrail.shield.logic.monitors import compile_condition, compile_monitor, monitor_formula, violated
from handrail.shield.logic.prover import Verdict, prove
from handrail.shield.logic.rounds import Clock
from handrail.shield.logic.syntax import Node, all_of

__all__ = [
    "DURATION",
    "FLOAT32_ROUNDING",
    "FLOAT64_ROUNDING",
    "TOLERANCE",
    "Clock",
    "Model",
    "Monitor",
    "Node",
    "Verdict",
    "after",
    "all_of",
    "compile_condition",
    "compile_monitor",
    "load_models",
    "monitor_formula",
    "parse_models",
    "prove",
    "violated",
]
