from handrail.shield.logic import parse_models

SQUARE = (
    'ArchiveEntry "m" ProgramVariables Real x, y; End. Problem true -> [{x := *; y := x*x;}*] true End. End.'
)


def test_a_product_scales_both_the_sensor_error_and_the_tolerance():
    (model,) = parse_models(SQUARE)
    errors = {"x": 0.5}
    assert model.model_monitor({}, {"x": 100.0, "y": 100.5**2}, sensor_error=errors)
    assert not model.model_monitor({}, {"x": 100.0, "y": 100.6**2}, sensor_error=errors)
