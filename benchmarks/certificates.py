"""The results in docs/certificates.md.

python -m benchmarks.certificates train [--scene NAME] [--seeds 5]   train, prove and evaluate
python -m benchmarks.certificates certify POLICY...                  the bound against time and steps
"""

import argparse

from handrail.agents import evaluate, load_policy, train
from handrail.agents.certificates import certify, check
from handrail.agents.evaluation import held_out_starts
from handrail.envs import Dynamics, Scene


def certified(scene: Scene, seeds: int, disturbance: float) -> None:
    for seed in range(seeds):
        run = train("certified", scene, Dynamics(disturbance=disturbance), seed)
        check(run.policy, run.certificate)
        episodes = evaluate(run.policy, held_out_starts(scene, 2000))
        print(
            f"seed {seed}: {run.certificate.status}, {run.certificate.cells:,} cells, "
            f"success {episodes.success.mean():.4f}, {episodes.collided.sum()} collisions; "
            f"trained in {run.training['seconds']:.0f} s",
            flush=True,
        )


def bounds(source: str) -> None:
    policy = load_policy(source)
    for seconds, steps in ((0.5, 1), (2, 1), (60, 1), (60, 3), (60, 10)):
        certificate = certify(policy, seconds, steps)
        check(policy, certificate)
        found = f"{certificate.collision.penetration:.4f} m" if certificate.collision else "none"
        print(
            f"{source} --seconds {seconds} --steps {steps}: {certificate.status} "
            f"{certificate.max_penetration:.4f} m, found {found}, {certificate.cells:,} cells",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["train", "certify"])
    parser.add_argument("policies", nargs="*", default=["h-imitation", "h-graceful", "h-certified"])
    parser.add_argument("--scene", default="h", help="a scene file, or the name of a shipped scene")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--disturbance", type=float, default=0.0)
    options = parser.parse_args()
    if options.part == "train":
        certified(Scene.load(options.scene), options.seeds, options.disturbance)
    else:
        for name in options.policies:
            bounds(name)
