"""The figures in docs/certificates.md. Times are given as wall-clock and as processor seconds.

python benchmarks/certificates.py train [--scene NAME] [--seeds 5]   train, prove and evaluate
python benchmarks/certificates.py certify POLICY...                  the bound against time and steps
python benchmarks/certificates.py memory                             at ten times the cells of h-certified
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from handrail.agents.certificates import Certificate, certify, check, draw_certificate
from handrail.agents.certificates.cover import Cover
from handrail.agents.evaluation import evaluate, held_out_starts
from handrail.agents.networks import Network, Rescale
from handrail.agents.policy import load_policy, locate_policy
from handrail.envs import Dynamics, Scene


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    print(f"{name} {time.perf_counter() - wall:.1f} s ({time.process_time() - processor:.1f} cpu)", end="; ")


def train(scene: Scene, seeds: int, disturbance: float) -> None:
    import torch

    from handrail.agents.certificates.training import CertifiedSettings, train_certified

    torch.set_num_threads(1)  # as `handrail train` does
    dynamics = Dynamics(disturbance=disturbance)
    for seed in range(seeds):
        with timed(f"seed {seed}: training"):
            policy, certificate = train_certified(scene, dynamics, CertifiedSettings(), seed)
        certify(policy, seconds=0)  # compiles
        with timed("proof"):
            certify(policy)
        with timed("check"):
            check(policy, certificate)
        episodes = evaluate(policy, held_out_starts(scene, 2000))
        print(
            f"{certificate.status}, {certificate.cells:,} cells, success {episodes.success.mean():.4f}, "
            f"{episodes.collided.sum()} collisions",
            flush=True,
        )


def bounds(source: str) -> None:
    policy = load_policy(source)
    check(policy, certify(policy, seconds=0))  # compiles
    for seconds, steps in ((0.5, 1), (2, 1), (60, 1), (60, 3), (60, 10)):
        with timed(f"{source} --seconds {seconds} --steps {steps}: certify"):
            certificate = certify(policy, seconds, steps)
        with timed("check"):
            check(policy, certificate)
        found = f"{certificate.collision.penetration:.4f} m" if certificate.collision else "none"
        bound = f"{certificate.status} {certificate.max_penetration:.4f} m"
        print(f"{bound}, found {found}, {certificate.cells:,} cells", flush=True)


def memory() -> None:
    """The worst case: a policy that stands still closes no cell at a wall, and open cells take the memory."""
    shipped, usual = load_policy("h-certified"), Certificate.load(locate_policy("h-certified")).cells
    policy = replace(shipped, network=Network([*shipped.network.layers, Rescale(0, 0)]))
    cover = Cover(policy, threads=2)
    with timed("certify"):
        while (missing := 10 * usual - cover.node_count // 2) > 0:
            cover.split(np.arange(min(len(cover), missing)))
        cover.measure(np.arange(len(cover)), enough=0.001)
    with tempfile.TemporaryDirectory() as folder:
        size = cover.certificate().save(folder).stat().st_size
        certificate = Certificate.load(folder)
    with timed("check"):
        check(policy, certificate)
    draw_certificate(certificate, policy.scene)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{certificate.cells:,} cells, {len(cover):,} open", end="; ")
    print(f"file {size / 1e6:.1f} MB; peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["train", "certify", "memory"])
    parser.add_argument("policies", nargs="*", default=["h-imitation", "h-graceful", "h-certified"])
    parser.add_argument("--scene", default="h", help="a scene file, or the name of a shipped scene")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--disturbance", type=float, default=0.0)
    options = parser.parse_args()
    if options.part == "train":
        train(Scene.load(options.scene), options.seeds, options.disturbance)
    elif options.part == "certify":
        for name in options.policies:
            bounds(name)
    else:
        memory()
