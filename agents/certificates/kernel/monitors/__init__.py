"""Trusted: that a network's action passes a proved model's controller monitor all over its invariant.

1. The box is halved into smaller ones, called *cells*. Over a cell, the network's bounds give every action
   that a run can take.
2. The invariant and the monitor are formulas in the signs of some polynomials. A cell closes if, for every
   combination of signs that is possible in it, the state is outside the invariant or the monitor passes.
3. Where only rounding keeps a cell open, slower bounds count it to half a unit in the last place, and know
   which operations are exact.
4. Some cells stay open however small, as where a guard meets the invariant's boundary. For those z3 proves a
   *lemma*: that the monitor passes in a whole box of states and actions. `check` has z3 prove each lemma
   again.
"""
