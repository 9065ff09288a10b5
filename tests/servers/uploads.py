"""Puts fhir_fixtures on a server that others use too, and takes them off again."""

import json
import uuid
from contextlib import ExitStack

from cds_service.web.demo.fixtures import load
from tests.servers.fhir_client import reference, resources_of
from tests.support.charts import NOW

TAG_SYSTEM = "urn:delirium-cds:test-run"
RUN = uuid.uuid4().hex


def fixture_chart(name):
    """That patient's resources, the Patient first, under ids that no other call gives."""
    (bundle,) = (bundle for bundle in load(NOW) if bundle["id"] == name)
    # The letter is there because HAPI refuses ids of digits alone.
    prefix = f"t{uuid.uuid4().hex[:12]}"
    return resources_of(json.loads(json.dumps(bundle).replace(name, prefix)))


def only(chart, id_ending):
    (found,) = (resource for resource in chart if resource["id"].endswith(id_ending))
    return found


class Uploads(ExitStack):
    """On leaving, deletes all that it put, newest first, even if one deletion fails."""

    def __init__(self, fhir):
        super().__init__()
        self._fhir = fhir

    def put(self, resources):
        # Noted first: a request that times out may still have been carried out.
        self.callback(self._fhir.delete_all, [reference(r) for r in resources])
        self._fhir.put_all(_tagged(resource) for resource in resources)
        return resources


def _tagged(resource):
    meta = resource.get("meta", {})
    tags = [*meta.get("tag", ()), {"system": TAG_SYSTEM, "code": RUN}]
    return resource | {"meta": meta | {"tag": tags}}
