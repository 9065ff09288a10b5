"""The links of a card: to the clinician's app, and to the page of its model."""

from urllib.parse import quote, urlencode

from cds_service.advice.cards import Card, Link
from cds_service.advice.risk import EXTENSION
from cds_service.config import Client, Config
from cds_service.sources.addresses import is_same


def clients_with_app(config: Config, server: str) -> list[Client]:
    return [c for c in config.clients if c.app and any(is_same(server, s) for s in c.fhir_servers)]


def launch_url(config: Config, client: Client) -> str:
    """A launch names only the server, so where clients share one the address names the client."""
    url = f"{(config.public_url or '').rstrip('/')}/app/launch"
    if client.app and any(len(clients_with_app(config, s)) > 1 for s in client.fhir_servers):
        return f"{url}?{urlencode({'client': client.app.client_id})}"
    return url


class Links:
    def __init__(self, config: Config) -> None:
        self._models = f"{(config.public_url or '').rstrip('/')}/models/"
        self._launches = {c.name: launch_url(config, c) for c in config.clients if c.app}

    def of(self, card: Card, app_client: str | None, is_answered: bool) -> list[Link]:
        links = []
        result = card.extension.get(EXTENSION)
        if card.topic == "deliriumRisk" and app_client:
            asks = result and result["band"] == "undetermined" and result.get("ask")
            label = "Answer the open questions" if asks else "See the reasons and the plan"
            links.append(Link(label, self._launches[app_client], "smart", card.uuid))
        # A saved answer may be the cause, and this is then the only way back to it.
        elif card.topic == "deliriumPresent" and app_client and is_answered:
            url = self._launches[app_client]
            links.append(Link("See the saved answers", url, "smart", card.uuid))
        if result:
            links.append(Link("About this model", self._models + quote(result["id"]), "absolute"))
        return links
