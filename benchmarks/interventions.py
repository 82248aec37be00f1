"""How often the shield changes an action that the tests' shapely oracle finds safe, on the H."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import oracle
from driving import share_changed

for name, poses in (("Uniform poses", oracle.safe_poses), ("Poses in contact", oracle.contact_poses)):
    print(f"{name}: {share_changed(poses, 50_000):.3%} of the safe actions are changed")
