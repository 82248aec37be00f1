"""Every table: its rows, and the job that fills each."""

from typing import Any, NamedTuple

from benchmarks.speed.runner import Row

ROBOTS: dict[str, dict[str, Any]] = {
    "holonomic": {},
    "unicycle": {"dynamics": "unicycle"},
    "inertial": {"dynamics": "inertial"},
    "discrete": {"discrete": True},
}
SCENES = {"H": "h", "depot": "depot"}
OTHER_ENVS = {"car": "handrail/Car-v0", "intersection": "handrail/Intersection-v0"}
GUARDS = {"bare": False, "shielded": True}
CORES = {"one core": False, "all cores": True}
NETWORKS = {
    f"{'-'.join(map(str, widths))} {activation} ×{factor}": {
        "widths": widths,
        "activation": activation,
        "factor": factor,
    }
    for widths, activation, factor in [
        ((3, 64, 64, 64, 3), "Tanh", 1),
        ((3, 64, 64, 64, 3), "ReLU", 1),
        ((4, 96, 96, 96, 3), "Tanh", 1),
        ((5, 20, 20, 20, 20, 20, 1), "ReLU", 3),
        ((17, 256, 256, 6), "ReLU", 1),
        ((3, 64, 64, 64, 3), "Tanh", 3),
        ((3, 64, 64, 64, 3), "ReLU", 3),
        ((4, 64, 64, 3), "Tanh", 1),
        ((6, 64, 64, 64, 3), "Sigmoid", 3),
    ]
}
TIMED_NETWORKS = list(NETWORKS)[:5]
_STEP = "env.reset(); env.step(env.action_space.sample())"
_SHIELDED = (
    "import gymnasium as gym; from handrail.shield import Shield; "
    f"env = Shield(gym.make('handrail/HWorkspace-v0')); {_STEP}"
)


class Group(NamedTuple):
    title: str
    method: str
    rows: list[Row]


def _python(label: str, code: str, **more: Any) -> Row:
    return Row(label, "starts.process", {"command": ["python", "-c", code], **more}, all_cores=True)


def _command(line: str, runs: int = 1) -> Row:
    return Row(f"`{line}`", "starts.process", {"command": line.split(), "runs": runs}, all_cores=True)


_STARTS = [
    _python("CartPole-v1, first step", f"import gymnasium as gym; env = gym.make('CartPole-v1'); {_STEP}"),
    _python("`import handrail.envs`", "import handrail.envs"),
    _python("`import handrail.shield`", "import handrail.shield"),
    _python("First shielded step, cached", _SHIELDED),
    _python("First shielded step, cold", _SHIELDED, cold=True, runs=1),
    _python(
        "First action of `h-certified`",
        "from handrail.agents import load_policy; load_policy('h-certified').act([[1, 2, 0]])",
    ),
    _command("handrail --help", runs=3),
    _command("handrail scene cluttered-room"),
    _command("handrail certify h-certified"),
    _command("handrail check h-certified"),
]
_STEPS = [
    Row("CartPole-v1", "stepping.steps", {"env": "CartPole-v1"}),
    Row("ir-sim, H", "peers.ir_sim.steps", peer="ir-sim"),
    Row("cbfpy's filter, H", "peers.cbf.steps", peer="cbfpy"),
    *(
        Row(f"{name}, {robot}, {guard}", "stepping.steps", {"scene": scene, "shielded": shielded, **options})
        for name, scene in SCENES.items()
        for robot, options in ROBOTS.items()
        for guard, shielded in GUARDS.items()
    ),
    *(
        Row(f"{name}, {guard}", "stepping.steps", {"env": env, "shielded": shielded, "sizes": (1, 64, 1024)})
        for name, env in OTHER_ENVS.items()
        for guard, shielded in GUARDS.items()
    ),
]
COURSES = ("grid", "BARN", "depot")
_NAVIGATION = [
    *(
        row
        for name in COURSES
        for course in [Row("", "navigation.course", {"scene": name})]
        for row in (
            Row(f"{name}, shielded", "navigation.steps", {"scene": name}),
            Row(f"{name}, ir-sim", "peers.ir_sim.navigation", peer="ir-sim", given=course),
            *[Row(f"{name}, JaxNav", "peers.jaxnav.steps", peer="jaxmarl", given=course)] * (name == "grid"),
        )
    ),
    Row("grid, bare", "navigation.steps", {"scene": "grid", "shielded": False}),
    Row("12 depots, shielded", "navigation.steps", {"scene": "12 depots"}),
    Row("1,000 generated maps, shielded", "navigation.pool"),
]
_PEOPLE = [
    *(
        Row(
            f"{name}, {count or 'no'} people, {guard}",
            "navigation.crowd",
            {"scene": name, "people": count, "shielded": shielded},
        )
        for name, counts in (("grid", (None, 20)), ("hall", (None, 20, 200)))
        for guard, shielded in GUARDS.items()
        for count in counts
    ),
    Row(
        "hall, 20 people, ir-sim",
        "peers.ir_sim.navigation",
        {"people": 20},
        "ir-sim",
        given=Row("", "navigation.course", {"scene": "hall"}),
    ),
]
_LARGE = {"scene": "h", "shielded": True, "sizes": (1024, 16_384), "resets": False}
_CORES = [
    Row(f"{robot}, {cores}", "stepping.steps", _LARGE | ROBOTS[robot], all_cores=all_cores)
    for robot in ("holonomic", "inertial")
    for cores, all_cores in CORES.items()
]
_ON_H = {"scene": "h", "shielded": True}
_SB3 = [
    Row("`as_sb3`", "stepping.sb3", {"adapter": True, "sizes": (1, 64, 1024, 16_384), **_ON_H}),
    Row("SB3's `make_vec_env`", "stepping.sb3", {"adapter": False, "sizes": (1, 64), **_ON_H}),
]
_SCENES = [
    Row(scene, "stepping.set_up", {"scene": scene})
    for scene in ("h", "cluttered-room", "depot", "12 depots", "depot with posts")
]
_RENDERING = [
    *(Row(name, "stepping.frames", {"scene": scene}) for name, scene in SCENES.items()),
    Row("depot with posts", "stepping.frames", {"scene": "depot with posts"}),
    Row("navigation, depot", "navigation.frames", {"scene": "depot"}),
    Row("H, 16 envs", "stepping.frames", {"scene": "h", "size": 16}),
    *(Row(name, "stepping.frames", {"env": env}) for name, env in OTHER_ENVS.items()),
    *(Row(f"`draw_scene`, {name}", "stepping.figure", {"scene": scene}) for name, scene in SCENES.items()),
]
_FILTER = [
    Row("cbfpy", "peers.cbf.steps", peer="cbfpy"),
    *(
        Row(
            f"{robot}, {beams} beams" if beams else f"{robot}, map",
            "filtering.calls",
            {"robot": robot, "beams": beams},
        )
        for robot, beams in (("jackal", 0), ("jackal", 360), ("jackal", 1440), ("f1tenth", 360))
    ),
]
_BINDING = [
    Row("MountainCarContinuous", "models.bound", {"case": "mountain car"}),
    Row("Discrete car, bound by hand", "models.bound", {"case": "by hand"}),
    Row("The same, nonlinear `sense`", "models.bound", {"case": "nonlinear"}),
    Row("Continuous car", "models.bound", {"case": "own"}),
    Row("Continuous car, corrected", "models.bound", {"case": "own", "projected": True}),
    Row("Continuous car from a file", "models.bound", {"case": "file"}),
    Row("From a file, corrected", "models.bound", {"case": "file", "projected": True}),
    Row("A curved `control`, corrected", "models.bound", {"case": "curved", "projected": True}),
    Row("1,024 cars", "models.bound", {"case": "vector"}),
    Row("1,024 cars, all corrected", "models.bound", {"case": "vector", "projected": True}),
]
_SEVERAL = [
    Row("One car", "models.several", {"size": 1}),
    Row("One car, seeking an experiment", "models.several", {"size": 1, "experiments": True}),
    Row("1,024 cars", "models.several", {"size": 1024}),
]
_DEMONSTRATIONS = [
    Row(f"{name}, {robot}", "policies.demonstrations", {"scene": SCENES[name], "dynamics": robot})
    for name, robot in (("H", "holonomic"), ("H", "unicycle"), ("H", "inertial"), ("depot", "holonomic"))
]
_GRACEFUL = [
    Row("H", "policies.graceful", {"scene": "h"}),
    Row("depot", "policies.graceful", {"scene": "depot", "min_width": 0.25, "min_angle": 0.4}),
]
_BOUNDS = [
    row
    for name in TIMED_NETWORKS
    for row in (
        Row(name, "networks.bounds", NETWORKS[name]),
        Row(f"{name}, CROWN", "peers.crown.bounds", NETWORKS[name], "auto_LiRPA"),
    )
]
_CERTIFICATES = [
    *(
        Row(f"`{name}`, {cores}", "policies.certificate", {"name": name}, all_cores=all_cores)
        for name in ("h-certified", "h-imitation")
        for cores, all_cores in CORES.items()
    ),
    *(
        Row(f"`h-imitation`{label}", "policies.certificate", {"name": "h-imitation", **more}, all_cores=True)
        for label, more in (
            (", 10 steps", {"steps": 10}),
            (" on the depot", {"scene": "depot", "work": 300_000}),
            (" on the depot with posts", {"scene": "depot with posts", "work": 100_000}),
        )
    ),
    Row("Ten times the cells", "policies.ten_times_the_cells", all_cores=True),
]

GROUPS = {
    "starts": Group("Starts", "A whole process, with all cores. *Cold* is with an empty cache.", _STARTS),
    "steps": Group(
        "Steps and resets",
        "µs for each env, by the number of envs. Actions are uniformly random, and steps include the resets "
        "that they cause. The discrete robot is holonomic.",
        _STEPS,
    ),
    "filter": Group(
        "The safety filter",
        "µs for a call of `SafetyFilter.filter`, by a robot that rams walls: the mean of those that pass, "
        "that of those that are corrected, and the worst. cbfpy's is its filter of the table above.",
        _FILTER,
    ),
    "navigation": Group(
        "Navigation",
        "µs a step for each env, with a Jackal, 360 beams of 8 m and uniformly random actions. *Best* is "
        "at the best batch size. Steps are timed, and peaks taken, once every map and goal is built.",
        _NAVIGATION,
    ),
    "people": Group(
        "People",
        "As under Navigation. The hall is empty and 20 m wide. ir-sim's people dash to their goals and avoid "
        "nobody, which is its cheapest behaviour.",
        _PEOPLE,
    ),
    "cores": Group("Steps over cores", "µs for each shielded env on the H.", _CORES),
    "sb3": Group("Stable-Baselines3", "µs for each shielded env on the H, through a `VecEnv`.", _SB3),
    "scenes": Group(
        "Scenes",
        "*Make* covers the cost-to-go, the shield and a reset. Steps are µs for each shielded env.",
        _SCENES,
    ),
    "rendering": Group(
        "Rendering",
        "A shielded step and its `rgb_array`, for each env. `draw_scene` includes writing a PNG.",
        _RENDERING,
    ),
    "proving": Group(
        "Proving",
        "Every entry of a shipped model, once z3 has started. The lemmas in `inertial.kyx` have no monitors.",
        [
            Row(f"`{name}.kyx`", "models.proof", {"file": f"{name}.kyx", "monitors": name != "inertial"})
            for name in ("contact", "inertial", "car", "intersection")
        ],
    ),
    "monitors": Group(
        "Monitors",
        "One call of a monitor of `contact.kyx`, on a step that passes.",
        [Row(kind.title(), "models.monitor", {"kind": kind}) for kind in ("controller", "model")],
    ),
    "binding": Group(
        "A bound model",
        "µs a step for each env. Steps are all *corrected*, or none is. *Make* includes the proof.",
        _BINDING,
    ),
    "several": Group(
        "Several models", "µs a step for each env, by the number of models, all of them feasible.", _SEVERAL
    ),
    "policies": Group(
        "Running a policy",
        "`evaluate` runs whole episodes on the H.",
        [Row(f"`{name}`", "policies.running", {"name": name}) for name in ("h-imitation", "h-certified")],
    ),
    "demonstrations": Group("Demonstrations", "*States* are those of 500 paths.", _DEMONSTRATIONS),
    "graceful": Group(
        "The graceful epoch",
        "Refinement and retraining, with default settings. On the depot the least cell is 0.25 m by 0.4 rad.",
        _GRACEFUL,
    ),
    "bounds": Group(
        "Network bounds",
        "Boxes of half-width 0.005, and torch's initial weights times the factor shown. Every peak includes "
        "torch, which builds the network.",
        _BOUNDS,
    ),
    "certificates": Group(
        "Certificates",
        "With all cores, unless one is named. *Found* is the deepest collision that the search met. On the "
        "depots the policy is a stranger to the map, and `work` limits the search. The last row is a policy "
        "that stands still, whose certificate is also saved, loaded and drawn.",
        _CERTIFICATES,
    ),
}
