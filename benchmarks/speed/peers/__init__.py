"""Jobs that run in a peer's own venv, so they import nothing of handrail.

Each has a venv of its own, in the folder that `--peers` names:

    for name in ir-sim jaxmarl cbfpy auto_LiRPA; do python3 -m venv VENVS/$name; done
    VENVS/ir-sim/bin/pip install ir-sim
    VENVS/jaxmarl/bin/pip install jaxmarl
    VENVS/cbfpy/bin/pip install cbfpy elastiqp
    VENVS/auto_LiRPA/bin/pip install torch==2.13.0 numpy appdirs graphviz packaging pyyaml tqdm
    git clone https://github.com/Verified-Intelligence/auto_LiRPA && git -C auto_LiRPA checkout a050a3d
    VENVS/auto_LiRPA/bin/pip install --no-deps ./auto_LiRPA

auto_LiRPA comes from its source, as its release on PyPI is old. It declares torch below 2.9, hence
`--no-deps`.

- CartPole-v1: `gym.make`, and Gymnasium's native vector env, in the same loop as ours. It has no geometry.
- ir-sim: The same robot and walls, `omni_angular` kinematics, headless, no sensors or logging. Checked: after
  every step it agrees with shapely on whether the robot is in a wall. Only `step` is timed, while ours
  includes resets, the observation and the reward. It tests the end of a step; we test the whole.
- ir-sim, navigating: The same footprint, limits, lidar, walls and starts, with `diff` kinematics. Checked:
  its scans, like ours, agree with exact rays. Only `step` is timed. It has no shield, latency or reward.
- JaxNav: The same footprint, limits, beams and range, on the grid alone, as its walls are square cells.
  Jitted and vmapped, at the best batch size from 1 to 1,024. Checked: the same, to within its resolution. It
  samples each beam every 5 cm, and has no shield, latency or noise. We time `step_env` and a cheap reset, as
  its own `step` takes two scans.
- cbfpy: 16 barriers for the same robot and walls. As its README advises: ElastiQP, float64, one thread.
  Jitted, and vmapped for batches, on arrays that are already JAX's. Checked: it passes a safe action, changes
  an unsafe one, and holds the robot within 5 mm of a wall that it is driven at. It only filters, so it is
  compared with what our shield adds to a step. Its condition is of first order, so a turning robot can graze
  a wall.
- auto_LiRPA: `method="CROWN"` without gradients, at the best batch size from 1 to 2,048. Checked: its bounds,
  like ours, hold the outputs at the boxes' centres. It allows nothing for rounding. On wide boxes it is
  tighter.
"""
