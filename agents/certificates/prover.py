"""`certify`: branch and bound over cells, for a proof of invariance or else the tightest bound in time."""

import math
from time import monotonic

import numpy as np

from handrail.agents.certificates.certificate import Certificate, Collision, require_steps
from handrail.agents.certificates.cover import Cover
from handrail.agents.certificates.replay import NO_COLLISION, penetrations
from handrail.agents.certificates.workers import ROWS_AT_ONCE, thread_count
from handrail.agents.policy import Policy

MAP_CELLS = 30_000  # halved for the map's sake alone
EXCESS_TOLERANCE = 0.005  # of a limit: the bound on q is tightened to this, above an excess that was found
Q_WEIGHT = 4.0  # bounds peak at the limits of q, so halving along q early sets most cells aside
TRIES = 512  # starts in a round of search


def certify(
    policy: Policy,
    seconds: float = 60.0,
    steps: int = 1,
    tolerance: float = 0.002,
    threads: int | None = None,
) -> Certificate:
    """Prove that the policy never collides, or else bound its penetration within `steps` steps.

    It stops when the proof closes, when the bound is within `tolerance` metres of a collision that it
    found, or after about `seconds`, not counting compilation. The result is sound whichever comes first.
    """
    require_steps(steps)
    if not (seconds >= 0 and 0 <= tolerance < math.inf):
        raise ValueError(f"seconds and tolerance must be at least 0, not {seconds} and {tolerance}")
    cover = Cover(policy, steps, thread_count(threads))
    search = _Search(cover)
    search.among(cover.split(np.array([0])))
    cover.measure(np.arange(len(cover)))  # the last kernels are now compiled
    started = monotonic()
    _close(cover, search, started + seconds / 3)  # measuring what stays open takes about twice as long
    _tighten(cover, search, tolerance, started + seconds)
    return cover.certificate(search.deepest)


def _close(cover: Cover, search: "_Search", deadline: float) -> None:
    """Halve the widest open cells, until none is left or a collision shows that some always will be."""
    while monotonic() < deadline and search.deepest is None:
        widths = cover.widths()
        rows = _greatest(widths, widths > 0, min(_batch(cover, 4), cover.room))
        if len(rows) == 0:
            return
        search.among(cover.split(rows))


def _tighten(cover: Cover, search: "_Search", tolerance: float, deadline: float) -> None:
    """Halve the cells whose bounds are the highest. While none is too high, halve the widest, for the map."""
    while monotonic() < deadline and not cover.measured.all():
        rows = np.flatnonzero(~cover.measured)[: max(_batch(cover, 2) // cover.steps, 64)]
        cover.measure(rows, tolerance / 2)
    for_the_map = MAP_CELLS // cover.steps
    while monotonic() < deadline:
        q_was_loose = _tighten_excess(cover, search, tolerance)
        found = search.deepest.penetration if search.deepest else -math.inf
        widths, count = cover.widths(), min(max(_batch(cover, 1) // cover.steps, 32), cover.room)
        rows, enough = (
            _greatest(cover.depths, (cover.depths > found + tolerance) & (widths > 0), count),
            found,
        )
        if len(rows) == 0:
            wide = (widths > 0) & (widths >= 0.7 * widths.max(initial=0))
            rows, enough = _greatest(widths, wide, min(count, for_the_map)), 0.0
            for_the_map -= len(rows)
        if len(rows) == 0 and q_was_loose:
            continue
        if len(rows) == 0:
            return
        halves = cover.split(rows, Q_WEIGHT)
        cover.measure(halves, max(enough, tolerance / 2))
        search.among(halves)


def _tighten_excess(cover: Cover, search: "_Search", tolerance: float) -> bool:
    """Halve the cells whose bounds on q are the highest, and say whether any was too high."""
    loose = cover.excesses > search.excess + EXCESS_TOLERANCE
    count = min(max(_batch(cover, 1) // cover.steps, 32), cover.room)
    rows = _greatest(cover.excesses, loose & (cover.widths() > 0), count) if loose.any() else np.arange(0)
    if len(rows):
        halves = cover.split(rows, Q_WEIGHT)
        cover.measure(halves, tolerance / 2)
        search.among(halves)
    return len(rows) > 0


def _batch(cover: Cover, pieces: int) -> int:
    """Enough cells to keep the threads busy and outweigh the bookkeeping, and few enough to stop on time."""
    return max(pieces * cover.threads * ROWS_AT_ONCE, len(cover) // 64)


def _greatest(values: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    """The rows of at most `count` of the wanted values, the greatest."""
    rows = np.flatnonzero(wanted)
    return rows if len(rows) <= count else rows[np.argpartition(-values[rows], count)[:count]]


class _Search:
    """Looks for the deepest collision, from random starts in open cells and around the best so far."""

    def __init__(self, cover: Cover) -> None:
        self.cover, self.random = cover, np.random.default_rng(0)
        self.deepest: Collision | None = None
        self.excess = 0.0  # the greatest that was seen

    def among(self, rows: np.ndarray) -> None:
        if len(rows) == 0:
            return
        cover, random, policy = self.cover, self.random, self.cover.policy
        rows = random.choice(rows, max(TRIES // cover.steps, 32))
        starts = random.uniform(cover.low[rows], cover.high[rows])
        limits = np.array(policy.dynamics.q_limits)
        starts[::2, 3:] = np.where(starts[::2, 3:] > 0, cover.high[rows[::2], 3:], cover.low[rows[::2], 3:])
        if self.deepest is not None:
            scales = cover.radius * 10 ** random.uniform(-4, -1, (len(starts) // 2, 1))
            moves = scales * random.normal(size=starts[: len(scales)].shape)
            moves[:, 3:] /= cover.scales[3:]
            starts[: len(scales)] = self.deepest.state + moves
        starts[:, 2] %= 2 * math.pi
        starts[:, 3:] = starts[:, 3:].clip(-limits, limits)
        starts = starts[policy.scene.is_safe(starts[:, :3])]
        factors = 1 + policy.dynamics.disturbance * random.choice(
            [-1, 1], (len(starts), policy.dynamics.action_size)
        )
        known = self.deepest.penetration if self.deepest else NO_COLLISION
        depths, excesses = penetrations(policy, starts, factors, cover.steps, max(known, 0.0))
        self.excess = float(excesses.max(initial=self.excess))
        if depths.max(initial=NO_COLLISION) > known:
            best = [depths.argmax()]
            # Float32 sums depend on the batch, and a replay runs one start alone.
            depth = float(penetrations(policy, starts[best], factors[best], cover.steps)[0][0])
            if depth > known:
                self.deepest = Collision(tuple(*starts[best].tolist()), tuple(*factors[best].tolist()), depth)
