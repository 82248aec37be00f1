"""`handrail certify` and `handrail check`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from handrail.cli import arrival as arrivals
from handrail.cli import certificate_files, subjects
from handrail.cli.commands import model_certificates
from handrail.cli.options import EnvOptions

if TYPE_CHECKING:
    from handrail.agents.policies import Policy

Source = Annotated[
    str, typer.Argument(metavar="POLICY", help="A shipped name, a run folder, an ONNX file or an SB3 zip.")
]
OtherScene = Annotated[
    Path | None,
    typer.Option(metavar="SCENE", help="A scene, with any dynamics that it states. Default: the policy's."),
]
OtherDynamics = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="holonomic, unicycle or inertial. By default the scene's, or else the policy's."
    ),
]
OtherDisturbance = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", help="Each action is scaled by up to 1 ± this. Default: the scene's or policy's."
    ),
]
Normalize = Annotated[Path | None, typer.Option(metavar="FILE", help="The VecNormalize file of an SB3 zip.")]
Threads = Annotated[int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")]
FailAbove = Annotated[
    float | None,
    typer.Option(
        metavar="METRES",
        min=0,
        help="Exit with 1 if the proved depth is more, or a velocity may pass its limit.",
    ),
]
ModelBinding = Annotated[
    Path | None,
    typer.Option(
        "--binding", metavar="FILE", help="A binding file: certify against its model, not against walls."
    ),
]
BoundEnv = Annotated[
    str | None,
    typer.Option("--env", metavar="ID", help="With --binding: the env whose spaces a bare network has."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]


def certify(
    source: Source,
    binding: ModelBinding = None,
    env: BoundEnv = None,
    env_options: EnvOptions = None,
    precision: Annotated[
        str,
        typer.Option(metavar="TYPE", help="With --binding: whether the network runs in float32 or float64."),
    ] = "float32",
    scene: OtherScene = None,
    dynamics: OtherDynamics = None,
    disturbance: OtherDisturbance = None,
    seconds: Annotated[
        float, typer.Option(metavar="SECONDS", help="When to stop, and give what is proved so far.")
    ] = 60.0,
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Bound the depth over this many steps (default: 1), or arrive within them."
        ),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="METRES", help="Stop once the bound is this close to a real collision.")
    ] = 0.002,
    fail_above: FailAbove = None,
    arrival: arrivals.Arrival = False,
    margin: arrivals.Margin = 0.0,
    pose_error: arrivals.PoseError = (0.0, 0.0),
    fail_below: arrivals.FailBelow = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A folder or .json file for the certificate and its map (.png)."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing certificate.")] = False,
    normalize: Normalize = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Prove that a policy never collides, or bound how deeply it can; or prove that it arrives.

    With --binding, prove that the shield of that model would never change its action.

    The certificate goes beside the policy, unless that is a shipped one or has one already. Its name
    holds any scene, dynamics, disturbance or normalisation that is given.

    Example: handrail certify h-imitation --seconds 10 --out runs/proof
    """
    from handrail.agents import certificates
    from handrail.agents.certificates.kernel.certificate import certificate_path
    from handrail.cli.terminal import spinner

    arrivals.require_fitting(arrival, fail_above, margin, *pose_error, fail_below)
    if binding:
        walled = {"scene": scene, "dynamics": dynamics, "disturbance": disturbance is not None}
        _refuse("does not go with --binding", **walled, steps=steps, arrival=arrival, fail_above=fail_above)
        bound = certificates.BoundPolicy.of(
            source, binding, model_certificates.task_of(env, env_options), normalize
        )
        usual = certificate_files.usual_place(
            source, binding, normalize, precision != "float32" and precision
        )
        search: dict[str, Any] = {"seconds": seconds, "precision": precision, "threads": threads}
        path = usual if out is None else certificate_path(out)
        proof = model_certificates.certify(bound, path, out is not None, overwrite, as_json, **search)
        return model_certificates.require_invariant(proof, fail_above is not None)
    _refuse("needs --binding", env=env, env_option=env_options, precision=precision != "float32")
    policy = _load(source, scene, normalize, dynamics, disturbance)
    usual = _usual_place(source, scene, normalize, dynamics, disturbance)
    path = usual if out is None else certificate_path(out)
    obstacle = _obstacle_to_saving(path, policy, overwrite)
    if obstacle and out is not None:
        raise ValueError(obstacle)
    with spinner(f"certifying, for up to {seconds:g} s"):
        certificate = (
            certificates.certify_arrival(policy, seconds, margin, pose_error, steps, threads)
            if arrival
            else certificates.certify(policy, seconds, 1 if steps is None else steps, tolerance, threads)
        )
    _report(certificate, _subject(policy, scene), as_json)
    draw = partial(certificates.draw_certificate, certificate, policy.scene)
    certificate_files.save(certificate, draw, path, overwrite, obstacle)
    _require_within(certificate, fail_above, fail_below)


def check(
    source: Source,
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Its file or folder. By default it is beside the policy."),
    ] = None,
    binding: ModelBinding = None,
    env: BoundEnv = None,
    env_options: EnvOptions = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help="With --binding: require a proof for float32 or for float64."),
    ] = None,
    scene: OtherScene = None,
    dynamics: OtherDynamics = None,
    disturbance: OtherDisturbance = None,
    fail_above: FailAbove = None,
    fail_below: arrivals.FailBelow = None,
    normalize: Normalize = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Recheck a saved certificate, with no search. Exit with 1 if it is rejected, or above --fail-above.

    Example: handrail check h-certified --fail-above 0
    """
    from handrail.agents import certificates
    from handrail.agents.certificates.kernel.certificate import certificate_path
    from handrail.agents.policies.folders import json_in
    from handrail.cli.terminal import spinner

    usual = _usual_place(source, scene, normalize, dynamics, disturbance)
    if binding:
        single, double = (
            certificate_files.usual_place(source, binding, normalize, it) for it in (None, "float64")
        )
        usual = double if double.exists() and (precision == "float64" or not single.exists()) else single
    path = usual if certificate is None else certificate_path(certificate)
    if certificate is None and not path.exists() and certificate_files.usual_place(source).exists():
        path = certificate_files.usual_place(source)  # what was given may be the policy's own
    if binding or json_in(path).get("property") == "monitor":
        walled = {"scene": scene, "dynamics": dynamics, "disturbance": disturbance is not None}
        _refuse(
            "does not go with a certificate against a model",
            **walled,
            fail_above=fail_above,
            fail_below=fail_below,
        )
        task = model_certificates.task_of(env, env_options)
        proof = model_certificates.check(source, path, binding, task, normalize, precision, threads, as_json)
        return model_certificates.require_invariant(proof, fail_above is not None)
    _refuse("needs --binding", env=env, env_option=env_options, precision=precision)
    policy = _load(source, scene, normalize, dynamics, disturbance)
    subject = _subject(policy, scene)
    with certificate_files.rejecting(path, as_json, subject):
        claim = certificates.Certificate.load(path)
        with spinner("checking"):
            certificates.check(policy, claim, threads)
    _report(claim, subject, as_json)
    _require_within(claim, fail_above, fail_below)


def _load(
    source: str, scene: Path | None, normalize: Path | None, dynamics: str | None, disturbance: float | None
) -> "Policy":
    from handrail.agents.policies import certifiable, load_policy

    return certifiable(load_policy(source, scene, normalize, dynamics, disturbance), "a certificate")


def _usual_place(
    source: str, scene: Path | None, normalize: Path | None, dynamics: str | None, disturbance: float | None
) -> Path:
    disturbed = None if disturbance is None else f"disturbance-{disturbance}"
    return certificate_files.usual_place(source, scene, normalize, dynamics, disturbed)


def _obstacle_to_saving(path: Path, policy: "Policy", overwrite: bool) -> str | None:
    from handrail.agents.certificates.kernel.certificate import FILE_NAME
    from handrail.agents.certificates.kernel.collision import subject_of

    if path.name == FILE_NAME and path.with_name("policy.json").exists():
        own = _load(str(path.parent), None, None, None, None)
        if subject_of(own) != subject_of(policy):
            return f"{path} is for that run's own policy, scene and dynamics; give another --out, or none"
    return certificate_files.obstacle_to_saving(path, overwrite)


def _refuse(reason: str, **given: object) -> None:
    """Each of these is true if its option was given."""
    if names := [name for name, it in given.items() if it]:
        raise ValueError(f"--{names[0].replace('_', '-')} {reason}")


def _report(certificate: Any, subject: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print(json.dumps(certificate.summary() | subject))
    if arrivals.is_arrival(certificate):
        arrivals.report(certificate)
    elif certificate.status == "invariant":
        print(f"invariant: from no safe start does the policy ever collide ({certificate.cells:,} cells)")
    else:
        from handrail.agents.certificates.drawing import bound_in_words

        print(f"bounded: {bound_in_words(certificate)} ({certificate.cells:,} cells)")
        if (found := certificate.collision) is None:
            print("no collision was found, so whether there is one is unknown; more --seconds may settle it")
        else:
            scaled = f", with actions scaled by {found.factors}" if set(found.factors) != {1} else ""
            fault = f"it gets {found.penetration:.4f} m in" if found.penetration else "it collides"
            print(f"{fault} from the safe start {found.state}{scaled}")
    print(subjects.in_words(subject))


def _require_within(certificate: Any, metres: float | None, share: float | None) -> None:
    """Zero asks for invariance, which a bound of zero is not."""
    arrivals.require_fitting(arrivals.is_arrival(certificate), metres, share)
    arrivals.require_share(certificate, share)
    if metres is None or certificate.status == "invariant":
        return
    if certificate.max_excess or not (metres > 0 and certificate.max_penetration <= metres):
        raise typer.Exit(1)


def _subject(policy: "Policy", source: Path | None) -> dict[str, Any]:
    """A certificate speaks of the network alone, whatever shield the policy records."""
    task = subjects.subject(policy.task, source or "the policy's own")
    return task | {"encoding": policy.encoding._asdict(), "shield": None}
