version: 1
workspace:
  outline:
  - [0.0, 0.0]
  - [2.0, 0.0]
  - [2.0, 2.0]
  - [0.0, 2.0]
  obstacles:
  - - [1.25, 1.25]
    - [1.25, 1.5]
    - [1.5, 1.5]
    - [1.5, 1.25]
robot:
- [-0.15, -0.1]
- [0.15, -0.1]
- [0.15, 0.1]
- [-0.15, 0.1]
goal: [0.5, 1.5, 1.0]
tolerance: [0.2, 0.3]
start: [1.5, 0.5, 0.0]
dynamics:
  name: inertial
  max_step: [0.05, 0.05, 0.1]
  disturbance: 0.1
  drift: [0.001, 0.0, 0.0]
  max_acceleration: [0.01, 0.01, 0.02]
