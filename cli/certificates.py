"""`handrail certify` and `handrail check`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from handrail.agents.certificates import Certificate
    from handrail.agents.policy import Policy

Source = Annotated[
    str, typer.Argument(metavar="POLICY", help="A shipped name, a run folder, an ONNX file or an SB3 zip.")
]
SceneFile = Annotated[Path | None, typer.Option(help="A scene file. By default the policy's own, or the H.")]
DynamicsName = Annotated[
    str | None,
    typer.Option(help="holonomic, unicycle or inertial. By default the policy's own, or the scene's."),
]
Disturbance = Annotated[
    float | None, typer.Option(help="In place of the policy's: actions scale by 1 ± this.")
]
Normalize = Annotated[Path | None, typer.Option(help="The VecNormalize file of an SB3 zip.")]
Threads = Annotated[int | None, typer.Option(min=1, help="By default, one for each core.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]


def certify(
    source: Source,
    scene: SceneFile = None,
    dynamics: DynamicsName = None,
    disturbance: Disturbance = None,
    seconds: Annotated[float, typer.Option(help="Then return the sound bound reached so far.")] = 60.0,
    steps: Annotated[int, typer.Option(help="Bound the penetration over this many steps.")] = 1,
    tolerance: Annotated[float, typer.Option(help="Stop this many metres above a collision found.")] = 0.002,
    fail_above: Annotated[
        float | None, typer.Option(help="Exit with 1 if the bound is above this, or q may leave its limits.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder or .json file for the certificate and its map (.png).")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing certificate.")] = False,
    normalize: Normalize = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Prove that a policy never collides, or bound how deeply it can.

    The certificate goes beside the policy, unless that is a shipped one or has one already.

    Example: handrail certify h-imitation --seconds 10 --out runs/proof
    """
    from handrail.agents import certificates
    from handrail.agents.certificates.certificate import certificate_path
    from handrail.cli.terminal import spinner
    from handrail.envs.files import atomic

    policy = _load(source, scene, normalize, dynamics, disturbance)
    path = _usual_place(source, scene) if out is None else certificate_path(out)
    obstacle = _obstacle_to_saving(path, overwrite)
    if obstacle and out is not None:
        raise ValueError(obstacle)
    with spinner(f"certifying, for up to {seconds:g} s"):
        certificate = certificates.certify(policy, seconds, steps, tolerance, threads)
    _report(certificate, as_json)
    if obstacle:
        print(f"not saved: {obstacle}", file=sys.stderr)
    else:
        certificate.save(path, overwrite)
        with atomic(path.with_suffix(".png")) as scratch:
            certificates.draw_certificate(certificate, policy.scene).savefig(scratch, dpi=130)
        print(f"saved {path} and its map, {path.with_suffix('.png').name}", file=sys.stderr)
    if fail_above is not None and (certificate.max_excess or not certificate.max_penetration <= fail_above):
        raise typer.Exit(1)


def check(
    source: Source,
    certificate: Annotated[
        Path | None, typer.Option(help="Its file or folder. By default it is beside the policy.")
    ] = None,
    scene: SceneFile = None,
    dynamics: DynamicsName = None,
    disturbance: Disturbance = None,
    normalize: Normalize = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Recheck a saved certificate, with no search. Exit with 1 if it is rejected.

    Example: handrail check h-certified
    """
    from handrail.agents import certificates
    from handrail.agents.certificates.certificate import certificate_path
    from handrail.cli.terminal import spinner

    policy = _load(source, scene, normalize, dynamics, disturbance)
    path = _usual_place(source, scene) if certificate is None else certificate_path(certificate)
    if certificate is None and not path.exists() and _usual_place(source, None).exists():
        path = _usual_place(source, None)  # the scene may be the policy's own
    if not path.is_file():
        raise ValueError(f"{path}: no such file; make it with `handrail certify`, or give --certificate")
    try:
        claim = certificates.Certificate.load(path)
        with spinner("checking"):
            certificates.check(policy, claim, threads)
    except ValueError as fault:
        reason = f"{path}: {str(fault).removeprefix(f'{path}: ')}"
        print(json.dumps({"status": "rejected", "reason": reason}) if as_json else f"rejected: {reason}")
        raise typer.Exit(1) from None
    _report(claim, as_json)


def _load(
    source: str, scene: Path | None, normalize: Path | None, dynamics: str | None, disturbance: float | None
) -> "Policy":
    from handrail.agents.policy import certifiable, load_policy
    from handrail.envs.simulator import as_dynamics

    policy = certifiable(load_policy(source, scene, normalize, dynamics), "a certificate")
    return replace(policy, dynamics=as_dynamics(policy.scene, policy.dynamics, disturbance))


def _usual_place(source: str, scene: Path | None) -> Path:
    """In the run folder, or beside the network's file. A scene from the command line adds its name."""
    from handrail.agents.policy import locate_policy

    path, name = locate_policy(source), f"certificate-{scene.stem}.json" if scene else "certificate.json"
    if path.is_dir():
        return path / name
    in_run_folder = path.name == "policy.onnx" and path.with_suffix(".json").exists()
    return path.with_name(name if in_run_folder else f"{path.name}.{name}")


def _obstacle_to_saving(path: Path, overwrite: bool) -> str | None:
    from handrail.agents.policy import SHIPPED
    from handrail.envs.files import require_writable

    if path.resolve().is_relative_to(SHIPPED.resolve()):
        return "shipped policies are never written to; give --out for a copy and a map"
    for taken in (path, path.with_suffix(".png")):
        if taken.exists() and not overwrite:
            return f"{taken} exists already; give --overwrite, or another --out"
    try:
        require_writable(path)
    except OSError as obstacle:
        return str(obstacle)
    return None


def _report(certificate: "Certificate", as_json: bool) -> None:
    if as_json:
        print(json.dumps(certificate.summary()))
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
