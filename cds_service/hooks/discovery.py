"""What the two services say of themselves: https://cds-hooks.hl7.org/2.0/#discovery"""

from collections.abc import Iterable
from typing import Any

from cds_service.sources.queries import Query

HOOKS = {"delirium-patient-view": "patient-view", "delirium-order-sign": "order-sign"}
_ABOUT = {
    "patient-view": (
        "Delirium risk on opening a chart",
        "Shows possible delirium, or the risk around an operation, with a prevention bundle.",
    ),
    "order-sign": (
        "Delirium risk on signing an order",
        "Shows the risk and a prevention bundle for an operation, and warns of drugs that can "
        "cause delirium or worsen parkinsonism.",
    ),
}


def prefetch_templates(queries: Iterable[Query]) -> dict[str, str]:
    token = "{{context.patientId}}"
    return {"patient": f"Patient/{token}"} | {query.key: query.paged(token) for query in queries}


def discovery(queries: Iterable[Query]) -> dict[str, Any]:
    prefetch = prefetch_templates(queries)
    return {
        "services": [
            {
                "id": name,
                "hook": hook,
                "title": _ABOUT[hook][0],
                "description": _ABOUT[hook][1],
                "prefetch": prefetch,
            }
            for name, hook in HOOKS.items()
        ]
    }
