"""What `python -m benchmarks` runs. A job is a function that returns the cells of one row of a table.

What limits the speed:

- One shielded env spends most of its time in Python: Gymnasium's wrappers, three compiled calls and `info`.
- A batch spends half of its time in the filter. The shield corrects 17 % of random actions, and 37 % with
  inertia, and those searches branch too much to vectorise. A trained policy needs fewer corrections.
- Navigation spends most of a shielded step in the filter. Its lead over ir-sim is least on small maps, where
  ir-sim has few walls to scan.
- Among dense posts the filter visits every wall within reach.
- `as_sb3` of one env is slower than SB3's own `make_vec_env`. It is for batches.
"""
