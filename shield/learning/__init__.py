"""μ-learning (Fulton and Platzer, Section IV): shielding with several models. See docs/mu-learning.md."""
