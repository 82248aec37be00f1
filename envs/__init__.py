"""Scenes, geometry, dynamics and the Gymnasium environments."""
