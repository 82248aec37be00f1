"""Reads scenes from files: our own YAML and JSON, Dynobench problems and ROS maps."""
