"""The comparison's table, as text that the terminal and the report both show."""

import math
from collections.abc import Mapping
from typing import Any

COLUMNS = (
    "Method",
    "Collisions in training",
    "Success, shield off",
    "Success, shield on",
    "Collisions, shield off",
    "Collisions, shield on",
    "Interventions per episode",
    "Path length",
    "Proved bound, shield off",
)


def table_rows(methods: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, ...]]:
    """A row of `COLUMNS` for each entry of `methods` in results.json."""
    return [
        (
            name,
            f"{method['training_collisions']:,}" if method["training"]["steps"] else "no env steps",
            f"{method['shield_off']['success_rate']:.1%}",
            f"{method['shield_on']['success_rate']:.1%}",
            f"{method['shield_off']['collisions']:,}",
            f"{method['shield_on']['collisions']:,}",
            f"{method['shield_on']['interventions_per_episode']:.2f}",
            "none" if method["path_length"] is None else f"{method['path_length']:.2f} m",
            proved_bound(method["certificate"]),
        )
        for name, method in methods.items()
    ]


def proved_bound(certificate: Mapping[str, Any]) -> str:
    """A bound is rounded up."""
    if certificate["status"] == "invariant":
        return "never collides"
    depth, excess = (
        f"≤ {math.ceil(1e4 * certificate['max_penetration']) / 10} mm",
        certificate.get("max_excess"),
    )
    return f"{depth}, q ≤ {math.ceil(1e3 * excess) / 10} % over" if excess else depth
