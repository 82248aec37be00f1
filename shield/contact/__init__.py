"""The shield of a polygon robot: the contact model, applied to every vertex near a wall."""
