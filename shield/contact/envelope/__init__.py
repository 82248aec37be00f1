"""The filter for robots that need time to stop, or that sense with error.

A command is allowed if a whole plan is clear: the commands on their way, this one for a period, and then
braking to rest. Braking is therefore always the tail of a plan that passed. These steps show a plan clear:

1. Speeds. The plan is cut into slices of time. In each, the monitor of `ramp.kyx` passes a floor and a
   ceiling on the speed and the steering. z3 proves that the true values, and their integrals, stay between
   them.
2. Places (a lemma). If the heading is within φ of a direction, a path of length d ends within dφ²/2 of d
   along it, and within dφ across. So each slice is a box of positions and a range of headings. Turning by φ
   moves a corner at radius ρ, along any axis, by at most φ times its lever plus ρφ²/2.
3. Obstacles (a lemma). A wall's point at distance d is within `pose_error[0] + d * pose_error[1]` of where
   the pose puts it. Between two beams 2h apart, let r be the shorter range less the noise, at most
   `obstacle_radius` / sin h. An obstacle there holds a disc of radius r sin h, which cannot lie between the
   beams nearer than r cos h. Its corner of angle α reaches r sin h / sin(α/2) farther in, and nothing reaches
   beyond that.
4. Gaps. A contact begins where the outline moves outwards, so each such edge is tested against each obstacle,
   along a separating axis. The monitor of `plan.kyx` passes each gap, and z3 proves that a robot which adopts
   only such plans makes no contact. Every gap must exceed 0.5 mm, which covers the rounding in the lemmas.

The lemmas are proved on paper and property-tested. The search for a smaller command is not trusted.
"""
