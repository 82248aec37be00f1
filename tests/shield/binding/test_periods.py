"""A step that outlasts the branch that allowed it is no run of the model."""

import pytest
from bound_envs import TANK, Tank, model

from handrail.shield import Shield

FILL = "f := *; ?(0 <= f & f <= (m - l)/0.25);"
ROUNDS = {
    "a clock": f"c := 0; {{{FILL} {{l' = f, c' = 1 & c <= 0.25}} ++ f := 0; {{l' = f, c' = 1 & c <= ep}}}}",
    "a square": f"c := 0; {FILL} {{l' = f, c' = 1 & c <= ep & c^2 <= 0.0625}}",
    "a countdown": f"{{{FILL} c := 0.25; ++ f := 0; c := ep;}} {{l' = f, c' = -1 & c >= 0}}",
}


@pytest.mark.parametrize("timer", ROUNDS)
def test_the_period_must_fit_the_shortest_branch(timer):
    hasty = model("m, ep", "l, f, c", f"l <= m & ep > 0 -> [{{{ROUNDS[timer]}}}*] l <= m")
    with pytest.raises(ValueError, match=r"period of 0\.5"):
        Shield(Tank(), **TANK | {"model": hasty})
    Shield(Tank(), **TANK | {"model": hasty, "period": 0.25})
