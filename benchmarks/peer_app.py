"""The peer: a HealthChain service that only counts. Runs in the peer's own environment.

python peer_app.py plain|tuned|typed PORT [freeze]
"""

import gc
import sys
from typing import Any

from healthchain.fhir import convert_prefetch_to_fhir_objects
from healthchain.gateway import CDSHooksService, HealthChainAPI
from healthchain.models import CDSRequest, CDSResponse


def count_plain(prefetch: dict[str, Any]) -> int:
    return sum(
        len(value.get("entry", ())) if value["resourceType"] == "Bundle" else 1
        for value in prefetch.values()
    )


def count_typed(prefetch: dict[str, Any]) -> int:
    # What fails validation comes back as a dict. That raises here, so the caller sees no count.
    return sum(
        len(value.entry or ()) if value.get_resource_type() == "Bundle" else 1
        for value in convert_prefetch_to_fhir_objects(prefetch).values()
    )


def main(mode: str, port: str, freeze: str = "") -> None:
    count = count_typed if mode == "typed" else count_plain
    # HealthChain installs neither uvloop nor httptools, but uvicorn is faster with them.
    loop, http = ("uvloop", "httptools") if mode == "tuned" else ("asyncio", "h11")

    def answer(request: CDSRequest) -> CDSResponse:
        summary = f"{count(request.prefetch)} resources"
        card = {"summary": summary, "indicator": "info", "source": {"label": "peer"}}
        return CDSResponse(cards=[card])

    service = CDSHooksService(use_events=False)
    for hook in ("patient-view", "order-sign"):
        service.hook(hook, id=hook)(answer)
    app = HealthChainAPI(enable_cors=False, enable_events=False)
    app.register_service(service, path="/cds", use_events=False)
    if freeze:
        # Not in HealthChain's docs, but it makes each full collection cheaper.
        gc.freeze()
    app.run("127.0.0.1", int(port), access_log=False, log_level="warning", loop=loop, http=http)


if __name__ == "__main__":
    main(*sys.argv[1:])
