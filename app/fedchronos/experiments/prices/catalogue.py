"""The methods that can be compared. Free of heavy imports, since ``--help`` lists them."""

from typing import Any, NamedTuple


class Method(NamedTuple):
    kind: str
    settings: dict[str, Any]  # of its run, beside the study's schedule


PAPER_EPSILONS, OUR_EPSILONS = (3, 5, 8), (1, 3, 5, 8)
METHODS = {
    "last-price": Method("baseline", {}),
    "arima": Method("baseline", {}),
    "lstm": Method("baseline", {}),
    "zero-shot": Method("untrained", {}),
    "centralised": Method("pooled", {}),
    "local-only": Method("separate", {}),
    "fedavg": Method("federated", {}),
    "fedprox": Method("federated", {"strategy": "fedprox"}),
    "early-stopping": Method("federated", {}),
    **{f"dp-{epsilon}": Method("federated", {"epsilon": epsilon}) for epsilon in PAPER_EPSILONS},
    "noise-unclipped-5": Method("federated", {"epsilon": 5}),
    "dp-fedprox-5": Method("federated", {"epsilon": 5, "strategy": "fedprox"}),
    "prior": Method("prior", {}),
    **{f"ours-{epsilon}": Method("ours", {"epsilon": epsilon}) for epsilon in OUR_EPSILONS},
}
