"""Filters that keep a robot off obstacles. They take states, obstacles and actions, and know no env.

This is why the filter of `exact/` is safe.

`contact.kyx` speaks of one gap g ≥ 0. The gap has a commanded rate r, a disturbance within W and a second
derivative within M. The model allows a round of length T when `g + (r − W)T − MT²/2 ≥ 0`. Its theorem is that
g ≥ 0 throughout.

The robot is a union of convex pieces. A piece and a wall are apart exactly when an *axis* separates them: the
wall's line or an edge of the piece. An axis gives one gap for each vertex that it separates. A step is
allowed when, for each piece and wall, the model allows all gaps of some axis. With no disturbance, a step
that fails is tried again in slices down to 1/32.

Lemma. Let the pose move at constant velocity v and turn rate ω for a time T ≤ 1.

- For a robot vertex c at radius ρ and a wall with normal n, the gap is n · (p + R(θ)c) less a constant. Its
  second derivative is −ω² n · Rc, so M = ρω².
- For a wall vertex w at distance d from the robot's origin p, and a robot edge with normal e, the gap is
  e · (w − p) less a constant. Its second derivative is −ω² e · (w − p) − 2ω e⊥ · v, so
  M = (d + |v|T)ω² + 2|v||ω|.

By Taylor's theorem the gap at time t is g + r′t + mt²/2 for some |m| ≤ M, which is a run of the model. A
disturbance δ scales v and ω in M by 1 + δ. It keeps r′ within W = δ Σ |∂g/∂uᵢ · uᵢ| of r, where u is the
action. W and M vanish with the action, so standing still is allowed at every safe pose.

The bounding box settles most walls sooner, in `envs/geometry/sweeps.py`. A wall is not put to the monitor if
one of three bounds keeps it more than 1 nm away throughout the step.

- No point of the robot moves farther than |v| + ρ|ω|.
- Let the box lie on one side of the wall's line. To first order, a vertex's gap is linear in the vertex, in t
  and in the step. So the least gap over the box's corners, and both ends of the range of ω, less ρω²t²/2, is
  below every vertex's. It is concave in t, and so least at t = 0 or 1.
- The lemma holds for a side of the box as for an edge of the robot. Its bound is concave in t too. Applied to
  the centre of a disc that holds several walls, less the disc's radius, it settles them all.

Rounding. The monitor gets the action as executed, in float32, and a gap reduced by 1 nm. Its own arithmetic
carries error bounds. An axis counts only while its gaps are above −0.5 nm, so rounding cannot add up to a
collision. Our sines and cosines are within 2⁻⁵¹. The env's collision test uses the same bounds, and never
sees the shield's verdict.

Inertia. An inertial robot owns a box of poses that is clear of the walls, and in which it can stay for ever.
An action is allowed when a new box passes two monitors:

1. That of `inertial.kyx`, for each of x, y and θ. Under any disturbance, the step ends in the box, within the
   speed limit and with room to brake.
2. That of the contact model, for the straight move to every pose of the box.

If no correction passes, the robot brakes within its old box. `inertial.kyx` proves that this is always
allowed. A disturbed robot with discrete actions cannot come to rest, so its box is wide enough to hover in. A
box is more cautious than the exact braking path, most of all beside slanted walls.
"""
