"""The options and the verdict of `certify --arrival`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from handrail.agents.certificates import ArrivalCertificate

Arrival = Annotated[
    bool, typer.Option("--arrival", help="Prove from which starts it reaches the goal with no collision.")
]
Margin = Annotated[
    float, typer.Option(metavar="METRES", help="With --arrival: the metres to keep from every wall.")
]
PoseError = Annotated[
    tuple[float, float],
    typer.Option(metavar="M RAD", help="With --arrival: how far off the pose that the policy sees may be."),
]
FailBelow = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        min=0,
        max=1,
        help="Exit with 1 unless arrival is proved from this share of the starts.",
    ),
]


def require_fitting(arrival: bool, fail_above: float | None, *for_arrival: object) -> None:
    """Refuse options that the kind of proof would ignore."""
    if arrival and fail_above is not None:
        raise ValueError("--fail-above is for a bound on collisions; a proof of arrival takes --fail-below")
    if not arrival and any(for_arrival):
        raise ValueError("--margin, --pose-error and --fail-below are for a proof made with --arrival")


def is_arrival(certificate: object) -> bool:
    from handrail.agents.certificates import ArrivalCertificate

    return isinstance(certificate, ArrivalCertificate)


def report(certificate: "ArrivalCertificate") -> None:
    from handrail.agents.certificates.arrival_map import arrival_in_words

    print(*arrival_in_words(certificate), sep="\n  ")
    print(f"  goal: {certificate.scene.goal}, tolerance {certificate.scene.tolerance}")


def require_share(certificate: "ArrivalCertificate", least: float | None) -> None:
    if least and certificate.arrival_share - certificate.share_error < least:
        raise typer.Exit(1)
