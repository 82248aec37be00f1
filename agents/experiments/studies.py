"""What the experiments with several studies ask of their arguments."""

from collections.abc import Collection, Sequence


def require_plan(studies: Sequence[str], known: Collection[str], seeds: int, steps: int | None) -> None:
    if not studies or not set(studies) <= set(known):
        raise ValueError(f"the studies are {', '.join(known)}, not {', '.join(studies) or 'none'}")
    if seeds < 1 or (steps is not None and steps < 1):
        raise ValueError("seeds and steps must be at least 1")
