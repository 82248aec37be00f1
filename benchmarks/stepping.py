"""Steps a second of the workspace envs, bare and shielded, beside CartPole-v1. One thread.

Actions are uniformly random, and resets count. Each figure is the best of five interleaved rounds.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from handrail.shield import Shield, VectorShield

H = "handrail/HWorkspace-v0"
START = f"import gymnasium as gym; from handrail.shield import Shield; e = Shield(gym.make({H!r})); "


def timer(env: Any) -> Callable[[], float]:
    count = getattr(env, "num_envs", 0)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(max(30, 300_000 // max(count, 15)))]

    def rate() -> float:
        start = time.perf_counter()
        for action in actions:
            result = env.step(action)
            if not count and (result[2] or result[3]):
                env.reset()
        return len(actions) * max(count, 1) / (time.perf_counter() - start)

    return rate


def main() -> None:
    rows: dict[str, list[Callable[[], float]]] = {}
    sizes = (0, 64, 1024, 16_384)

    def make(env_id: str, size: int, shielded: bool = False, **options: Any) -> Any:
        env: Any = gym.make_vec(env_id, size, **options) if size else gym.make(env_id, **options)
        return (VectorShield if size else Shield)(env) if shielded else env

    rows["CartPole-v1"] = [timer(make("CartPole-v1", size)) for size in sizes]
    rows["holonomic, bare"] = [timer(make(H, size)) for size in sizes]
    for dynamics in ("holonomic", "unicycle", "inertial"):
        rows[f"{dynamics}, shielded"] = [timer(make(H, size, True, dynamics=dynamics)) for size in sizes]
    rows["holonomic, discrete, shielded"] = [timer(make(H, size, True, discrete=True)) for size in sizes]

    best = {name: [0.0] * len(sizes) for name in rows}
    for _ in range(5):
        for name, timers in rows.items():
            best[name] = [max(old, rate()) for old, rate in zip(best[name], timers, strict=True)]
    print("| Million steps/s (share of CartPole-v1) | `gym.make` | 64 envs | 1,024 | 16,384 |")
    print("|---|---|---|---|---|")
    for name, rates in best.items():
        pairs = zip(rates, best["CartPole-v1"], strict=True)
        print(f"| {name} | {' | '.join(f'{rate / 1e6:.2f} ({rate / peer:.2f})' for rate, peer in pairs)} |")

    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", START + "e.reset(); e.step([0, 0, 0])"], check=True)
    print(f"\nA new process, to its first shielded step: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
