"""What `python -m benchmarks` runs. A job is a function that returns the cells of one row of a table.

What limits the speed:

- One shielded env spends most of its time in Python: Gymnasium's wrappers, three compiled calls and `info`.
- A batch spends half of its time in the filter. The shield corrects 17 % of random actions, and 37 % with
  inertia, and those searches branch too much to vectorise. A trained policy needs fewer corrections.
- Navigation spends most of a shielded step in the filter, as random actions push a robot at the walls, where
  three in four are corrected. Its lead over ir-sim is least on small maps, with few walls to scan.
- Among dense posts the filter visits every post within reach.
- A bound model's step is mostly Python: the user's functions, and small arrays. With a `control` that is not
  linear on each side of zero, a correction calls it about fifty times.
- A cold start is numba's typing and lowering, on one core.
"""
