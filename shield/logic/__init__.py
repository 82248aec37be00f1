"""Differential dynamic logic: reading, proving and monitoring hybrid programs."""
