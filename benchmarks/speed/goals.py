"""The floors that handrail must keep and the goals that it aims for, computed from a run's figures."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.speed.plan import COURSES, GUARDS, ROBOTS, TIMED_NETWORKS
from benchmarks.speed.runner import Cells

Figures = dict[str, dict[str, Cells]]
Measure = Callable[[Figures], float]
BARE, SHIELDED = "H, holonomic, bare", "H, holonomic, shielded"


class Target(NamedTuple):
    name: str
    measure: Measure
    floor: float | None = None
    goal: float | None = None
    at_most: bool = False


def cell(group: str, row: str, column: str) -> Measure:
    return lambda figures: figures[group][row][column]


def ratio(group: str, row: str, other: str, column: str) -> Measure:
    return lambda figures: figures[group][row][column] / figures[group][other][column]


def _over_cbf(column: str) -> Measure:
    """Its filter's time, over what our shield adds to a step."""

    def measure(figures: Figures) -> float:
        steps = figures["steps"]
        return steps["cbfpy's filter, H"][column] / (steps[SHIELDED][column] - steps[BARE][column])

    return measure


def _filter_over_cbf(column: str) -> Measure:
    return lambda figures: (
        figures["filter"]["jackal, 360 beams"][column] / figures["filter"]["cbfpy"]["Step 1"]
    )


def _set_up(figures: Figures) -> float:
    return figures["scenes"]["depot"]["Load s"] + figures["scenes"]["depot"]["Make s"]


def _in_cartpole_steps(row: str) -> Measure:
    return lambda figures: figures["binding"][row]["Shielded"] / figures["steps"]["CartPole-v1"]["Step 1"]


def _growth(figures: Figures) -> float:
    return figures["several"]["One car"]["100"] / figures["several"]["One car"]["10"]


def _against_cartpole(robot: str) -> list[Target]:
    one, many = (ratio("steps", "CartPole-v1", f"H, {robot}, shielded", f"Step {n}") for n in ("1", "1,024"))
    floor, goal = {"holonomic": (0.3, 0.5), "inertial": (0.15, 0.25)}.get(robot, (0.15, 0.5))
    return [
        Target(f"One shielded env, {robot}: share of CartPole-v1's rate", one, 0.8, 1),
        Target(f"1,024 shielded envs, {robot}: share of its vector rate", many, floor, goal),
    ]


def _against_crown(network: str) -> list[Target]:
    speed, width = (ratio("bounds", network, f"{network}, CROWN", it) for it in ("Boxes/s", "Mean width"))
    return [
        Target(f"Bounds, {network}: times CROWN's rate", speed, 20, 50),
        Target(f"Bounds, {network}: times CROWN's width", width, 1.1, at_most=True),
    ]


def _against_ir_sim(course: str) -> list[Target]:
    def times(column: str) -> Measure:
        peer, ours = (
            cell("navigation", f"{course}, ir-sim", "Step 1"),
            cell("navigation", f"{course}, shielded", column),
        )
        return lambda figures: peer(figures) / ours(figures)

    return [
        Target(f"Navigation, {course}, one env: times ir-sim's rate", times("Step 1"), 40, 80),
        Target(f"Navigation, {course}, a batch: times ir-sim's rate", times("Best"), 150, 300),
    ]


def _among_people(guard: str) -> list[Target]:
    def over(row: str, other: str) -> Measure:
        return ratio("people", f"{row} people, {guard}", f"{other} people, {guard}", "Best")

    def times_ir_sim(figures: Figures) -> float:
        rows = figures["people"]
        return rows["hall, 20 people, ir-sim"]["Step 1"] / rows[f"hall, 20 people, {guard}"]["Best"]

    return [
        _at_most(f"A {guard} batch with 20 people, over one with none", over("grid, 20", "grid, no"), 3),
        _at_most(f"A {guard} batch with 200 people, over one with 20", over("hall, 200", "hall, 20"), 12),
        Target(f"A {guard} batch with 20 people: times ir-sim's rate", times_ir_sim, 50),
    ]


def _over_cores(name: str, group: str, row: str, column: str, goal: float) -> Target:
    speed_up = ratio(group, f"{row}, one core", f"{row}, all cores", column)
    return Target(f"{name}: all cores' rate over one's", speed_up, goal=goal)


def _at_most(name: str, measure: Measure, floor: float | None = None, goal: float | None = None) -> Target:
    return Target(name, measure, floor, goal, at_most=True)


TARGETS = [
    *(target for robot in ROBOTS for target in _against_cartpole(robot)),
    Target("One bare env: times ir-sim's rate", ratio("steps", "ir-sim, H", BARE, "Step 1"), goal=10),
    Target("One shielded env: times ir-sim's rate", ratio("steps", "ir-sim, H", SHIELDED, "Step 1"), goal=10),
    Target("cbfpy's filter, over what the shield adds to one env", _over_cbf("Step 1"), goal=10),
    Target("The same for 1,024 envs, against its vmapped filter", _over_cbf("Step 1,024"), goal=10),
    _at_most("`SafetyFilter` with 360 beams, over cbfpy's filter", _filter_over_cbf("Passed"), 0.5),
    _at_most("The same for a call that is corrected", _filter_over_cbf("Corrected"), 2),
    *(target for course in COURSES for target in _against_ir_sim(course)),
    Target(
        "Navigation, grid, a batch: times JaxNav's best rate",
        ratio("navigation", "grid, JaxNav", "grid, shielded", "Best"),
        20,
        40,
    ),
    _at_most(
        "A navigation step on 12 depots, over one on the depot",
        ratio("navigation", "12 depots, shielded", "depot, shielded", "Best"),
        goal=2,
    ),
    _at_most(
        "The peak with 1,000 maps, MB", cell("navigation", "1,000 generated maps, shielded", "Peak MB"), 1000
    ),
    *(target for guard in GUARDS for target in _among_people(guard)),
    _over_cores("16,384 shielded envs", "cores", "holonomic", "Step 16,384", 1.5),
    _over_cores("`certify`", "certificates", "`h-certified`", "`certify` s", 1.7),
    _at_most("A cached start, s", cell("starts", "First shielded step, cached", "Seconds"), goal=2),
    _at_most("A shielded step on the depot, over one on the H", ratio("scenes", "depot", "h", "Step 1"), 2),
    _at_most("The same for 1,024 envs on the depot", ratio("scenes", "depot", "h", "Step 1,024"), 2),
    _at_most(
        "A batch among dense posts, over the depot",
        ratio("scenes", "depot with posts", "depot", "Step 1,024"),
        3,
        2,
    ),
    _at_most(
        "The first shielded step, cold over cached",
        ratio("starts", "First shielded step, cold", "First shielded step, cached", "Seconds"),
        10,
        5,
    ),
    _at_most(
        "`as_sb3` of one env, over SB3's own",
        ratio("sb3", "`as_sb3`", "SB3's `make_vec_env`", "Step 1"),
        1.2,
        1,
    ),
    _at_most(
        "Seeking an experiment among 100 models, over not",
        ratio("several", "One car, seeking an experiment", "One car", "100"),
        5,
        2,
    ),
    _at_most("The depot's set-up, s", _set_up, 10),
    _at_most("The depot's peak, MB", cell("scenes", "depot", "Peak MB"), 2000),
    _at_most("What a bound model adds to a step, µs", cell("binding", "MountainCarContinuous", "Added"), 20),
    *(
        _at_most(f"{row}, in CartPole steps", _in_cartpole_steps(row), 6, 4)
        for row in ("Continuous car, corrected", "From a file, corrected")
    ),
    _at_most("A step with 100 models, over one with 10", _growth, 10),
    *(target for network in TIMED_NETWORKS[:2] for target in _against_crown(network)),
    _at_most(
        "Proving `h-certified`, s", cell("certificates", "`h-certified`, all cores", "`certify` s"), goal=5
    ),
    _at_most(
        "The peak at ten times its cells, MB", cell("certificates", "Ten times the cells", "Peak MB"), 2000
    ),
]


def verdicts(figures: Figures) -> list[dict[str, Any]]:
    return [_verdict(target, figures) for target in TARGETS]


def _verdict(target: Target, figures: Figures) -> dict[str, Any]:
    found = {"name": target.name, "floor": target.floor, "goal": target.goal, "at_most": target.at_most}
    try:
        value = target.measure(figures)
    except KeyError:
        return found | {"measured": None, "verdict": "not measured"}
    missed = [
        kind
        for kind, limit in (("floor", target.floor), ("goal", target.goal))
        if limit is not None and not (value <= limit if target.at_most else value >= limit)
    ]
    return found | {"measured": value, "verdict": f"**{missed[0]} missed**" if missed else "met"}
