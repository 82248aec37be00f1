"""The answer in words, computed from the results, with what weakens it."""

from collections.abc import Iterator, Mapping
from typing import Any

from handrail.agents.comparison.statistics import FEW_SEEDS
from handrail.agents.comparison.table import at_most, count, depth_in_words, number, percent, with_interval
from handrail.agents.methods import METHODS
from handrail.agents.rounding import rounded_up

Methods = Mapping[str, Mapping[str, Any]]
HIDDEN = 0.01  # by which an interquartile mean may exceed the plain mean before the answer gives both
ABOUT = {
    "ppo-shield": "PPO behind the shield, which swaps each unsafe action for a safe one",
    "ppo-shield-penalty": "PPO behind the shield, which also learns from its corrections to do without it",
    "ppo-certified": "PPO behind the shield, then fine-tuned for a proof that it needs none",
    "ppo-penalty": "PPO with no shield, which loses reward for each collision",
    "ppo-lagrangian": "PPO with no shield, whose penalty for a collision adapts as it learns",
    "sac-shield": "SAC behind the shield, which swaps each unsafe action for a safe one",
    "sac-penalty": "SAC with no shield, which loses reward for each collision",
    "imitation": "a network that copies a path planner",
    "graceful": "a network that copies a path planner, retrained wherever a step might hit a wall",
    "certified": "a network trained for a proof that it never collides",
    "certified-arrival": "a network trained for a proof that it reaches the goal with no collision",
}


def introductions(methods: Methods) -> dict[str, str]:
    """What each method is, for a reader who knows none of their names."""
    return {
        name: "a training function of yours"
        if it["code"]
        else ABOUT.get(it["trained_by"], "trained elsewhere")
        for name, it in methods.items()
    }


def findings(results: Mapping[str, Any]) -> list[dict[str, str]]:
    """Questions, each with its answer. The ablation's own rows stay out, unless there are no others."""
    methods = {name: it for name, it in results["methods"].items() if not ablation_only(name, it)}
    methods = methods or results["methods"]
    has_goal = all(success_of(it) for it in methods.values())
    answers = {
        "Who collides while learning?": _training(methods),
        **(
            {"Who reaches the goal?": _success(methods)}
            if has_goal
            else {"Who earns most?": _earnings(methods)}
        ),
        "Who is safe with no shield?": _unshielded(methods, results["episodes"]),
        "What is proved?": _proved(methods),
    }
    texts = {question: " ".join(sentences) for question, sentences in answers.items()}
    return [{"question": question, "answer": text} for question, text in texts.items() if text]


def caveats(results: Mapping[str, Any]) -> Iterator[str]:
    methods = results["methods"]
    if missing := results["missing_runs"]:
        yield f"Unfinished: runs are missing for {_listed([f'{k} ({n})' for k, n in missing.items()])}."
    if single := [name for name, it in methods.items() if len(it["seeds"]) == 1]:
        yield f"There is one seed for {_listed(single, methods)}, so another run may give other figures."
    if few := [name for name, it in methods.items() if 1 < len(it["seeds"]) < FEW_SEEDS]:
        yield f"Fewer than {FEW_SEEDS} seeds for {_listed(few, methods)}: such intervals are too narrow."
    budgets = {name: it["training"]["steps"] for name, it in methods.items() if it["training"]["steps"]}
    if budgets and max(budgets.values()) > 1.05 * min(budgets.values()):
        taken = _listed([f"{name} {n:,.0f}" for name, n in budgets.items()])
        yield f"The methods took different numbers of steps to learn: {taken}."
    planners = [method for method, entry in METHODS.items() if entry.needs_workspace]
    if budgets and (modelled := [name for name, it in methods.items() if it["method"] in planners]):
        yield (
            f"Training {_listed(modelled)} simulates the robot from the map, with no shield. "
            "That counts as neither env steps nor collisions."
        )
    for name, it in methods.items():
        if it["collision_rate"] > (limit := it["settings"].get("cost_limit", 1)):
            yield (
                f"{name} ends above its cost limit of {percent(limit)}, at {percent(it['collision_rate'])}. "
                "Its other settings were not tuned, and it may need more steps."
            )
        if it["penalised"] and not it["sweep"]:
            penalty = it["settings"]["collision_penalty"]
            yield f"The collision penalty of {name} was {penalty:g}; no other was tried."
        if it["sweep"] and _best_at_an_end(it["sweep"]):
            chosen = it["sweep"]["chosen"]
            yield f"The best penalty for {name}, {chosen:g}, is at an end of those tried; try more."
        if it.get("code") and not it["training"]["steps"]:
            yield f"{name} took no step in our envs, so its collisions in training are unknown."
        if not it.get("stored", True):
            yield f"The network of {name} cannot be read, so it is not stored, filmed or certified."
        if it["other_actions"]:
            why = "Masks need discrete actions, so " if it["method"] else ""
            yield f"{why}{name} has other actions than the task's continuous ones."
        if it["shield_on"]["collisions"]:
            yield f"Behind the shield, {name} still collided in {percent(it['shield_on']['collision_rate'])}."


def ablation_only(name: str, method: Mapping[str, Any]) -> bool:
    return method["ablation"] and name != method["method"]


def success_of(method: Mapping[str, Any], measure: str = "success_rate") -> dict[str, Any]:
    """The estimate of its success rate, or of another measure, as it is meant to run."""
    return method["statistics"]["shield_on" if method["shielded"] else "shield_off"][measure]


def verdict(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    """Whether the seeds tell two estimates apart."""
    if min(len(first["values"]), len(second["values"])) < FEW_SEEDS:
        return "There are too few seeds to tell them apart."
    if max(first["interval"][0], second["interval"][0]) <= min(first["interval"][1], second["interval"][1]):
        return "The intervals overlap, so these seeds do not tell them apart."
    return "On these starts, the intervals do not overlap."


def _training(methods: Methods) -> Iterator[str]:
    learners = {name: it for name, it in methods.items() if it["training"]["steps"]}
    if clean := [name for name, it in learners.items() if not it["training_collisions"]]:
        yield f"{_listed(clean)} never collided while learning."
    rest = sorted((it["training_collisions"], name) for name, it in learners.items() if name not in clean)
    if rest:
        collided = _listed([f"{name} collided {count(n)} times" for n, name in rest])
        yield f"In an average training run, {collided}."


def _earnings(methods: Methods) -> Iterator[str]:
    returns = {name: success_of(it, "mean_return") for name, it in methods.items()}
    ranked = sorted(methods, key=lambda name: -returns[name]["iqm"])
    parts = [
        f"{with_interval(returns[name], number)} for {name}{' behind the shield' * methods[name]['shielded']}"
        for name in ranked
    ]
    yield f"The return of an episode is {_listed(parts)}."
    if ranked[1:]:
        text = verdict(*(returns[name] for name in ranked[:2]))
        yield f"For the first two, {text[0].lower()}{text[1:]}" if ranked[2:] else text


def _success(methods: Methods) -> Iterator[str]:
    rates = {name: success_of(it) for name, it in methods.items()}

    def shown(name: str) -> str:
        return with_interval(rates[name], percent)

    def best(names: list[str]) -> str:
        level = [name for name in names[1:] if percent(rates[name]["iqm"]) == percent(rates[names[0]]["iqm"])]
        return f"{names[0]} (tied with {_listed(level)})" if level else names[0]

    if not any(rate["mean"] for rate in rates.values()):
        yield "No policy ever reached the goal."
        return
    ranked = sorted(methods, key=lambda name: (-round(rates[name]["iqm"], 12), -rates[name]["mean"]))
    shielded = [name for name in ranked if methods[name]["shielded"]]
    baselines = [name for name in ranked if _learned_bare(methods[name])]
    pair = [shielded[0], baselines[0]] if shielded and baselines else ranked[:2]
    if shielded and baselines:
        yield f"The best shielded learner, {best(shielded)}, succeeds in {shown(pair[0])} of episodes,"
        yield f"and the best learner with no shield, {best(baselines)}, in {shown(pair[1])}."
    else:
        yield f"{pair[0]} succeeds in {shown(pair[0])} of episodes" + (
            f", and {pair[1]} in {shown(pair[1])}." if pair[1:] else "."
        )
    if pair[1:]:
        yield verdict(*(rates[name] for name in pair))
    if others := [name for name in ranked if name not in {*pair, *shielded, *baselines}]:
        yield f"The best of the other methods, {best(others)}," if others[1:] else others[0]
        yield f"succeeds in {shown(others[0])}."
    for name, rate in rates.items():
        if rate["iqm"] > rate["mean"] + HIDDEN:
            yield f"An interquartile mean leaves out the worst seeds: {name} has a plain mean of"
            yield f"{percent(rate['mean'])}, and its worst seed {percent(min(rate['values']))}."


def _unshielded(methods: Methods, episodes: int) -> Iterator[str]:
    rates = {name: it["shield_off"]["collision_rate"] for name, it in methods.items()}
    if clean := [name for name in methods if not rates[name]]:
        bound = at_most(methods[clean[0]]["collision_bounds"]["shield_off"]["per_start"])
        yield f"With no shield, {_listed(clean)} never collided in {episodes:,} test episodes. So with 95%"
        yield f"confidence, {'each' if clean[1:] else 'it'} collides in less than {bound} of episodes."
    for name in clean:
        if (success := methods[name]["shield_off"]["success_rate"]) is not None and success < 0.5:
            yield f"But {name} reaches the goal in only {percent(success)}."
    for shielded, opening in ((True, "With the shield removed"), (False, "Of those that never use a shield")):
        names = [name for name in sorted(rates, key=rates.__getitem__) if rates[name]]
        parts = [
            f"{name} in {percent(rates[name])}" for name in names if methods[name]["shielded"] == shielded
        ]
        if parts:
            parts[0] = " collides in ".join(parts[0].rsplit(" in ", 1)) + " of episodes"
            yield f"{opening}, {_listed(parts)}."


def _proved(methods: Methods) -> Iterator[str]:
    certified = {name: it for name, it in methods.items() if it["certificate"]}
    if safe := [name for name, it in certified.items() if it["invariant_seeds"] == len(it["seeds"])]:
        yield f"It is proved that {_listed(safe)} can never collide from a safe start, even with no shield."
    for name, it in methods.items():
        if share := it.get("arrival_share"):
            yield f"From about {percent(share)} of all safe starts at rest, it is proved that {name} reaches"
            yield "the goal with no collision."
    rest = {name: it for name, it in certified.items() if name not in safe}
    for name, it in rest.items():
        if it["invariant_seeds"]:
            yield f"For {name}, {it['invariant_seeds']} of {len(it['seeds'])} are proved never to collide."
    for name, it in certified.items():
        if (before := it["training"]["return_before"]) is not None:
            yield f"Fine-tuning for the proof took the return of {name} from {before:.2f}, shielded,"
            yield f"to {it['training']['return_after']:.2f}."
    bounds = {name: it["certificate"] for name, it in rest.items() if not it["certificate"]["trivial"]}
    if bounds:
        depths = {name: rounded_up(it["max_penetration"], 1, 1000) for name, it in bounds.items()}
        best = [name for name, depth in depths.items() if depth == min(depths.values())]
        yield f"For {_listed(list(bounds))}, a proof limits how deep a collision can be."
        if best[1:]:
            yield f"The smallest is a tie between {_listed(best)}: one step goes at most"
            yield f"{depths[best[0]]} mm into a wall."
        else:
            yield f"The smallest is that of {best[0]}: one step" if len(bounds) > 1 else "One step"
            yield f"goes at most {depth_in_words(bounds[best[0]])}."
    if trivial := [name for name, it in rest.items() if name not in bounds and not it.get("arrival_share")]:
        yield f"For {_listed(trivial)}, nothing proved: the limit found is just the length of a step,"
        yield "which holds for any policy. A larger --proof-work may give a real one."


def _best_at_an_end(sweep: Mapping[str, Any]) -> bool:
    scores = [row["score"] for row in sweep["penalties"]]
    return scores[-1] > max(scores[:-1]) or (scores[0] > max(scores[1:]) and sweep["chosen"] > 0)


def _learned_bare(method: Mapping[str, Any]) -> bool:
    return bool(method["training"]["steps"]) and "correction" not in method["settings"]


def _listed(names: list[str], out_of: Methods | None = None) -> str:
    if out_of and len(names) > 1 + len(others := [name for name in out_of if name not in names]):
        return f"all but {_listed(others)}" if others else "all methods"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
