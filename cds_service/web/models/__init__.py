"""A page for each installed model. It holds no patient data, so it needs no login."""

from flask import Blueprint, abort, render_template

from cds_service.advice.text import percent
from cds_service.hooks.service import Service
from cds_service.models.result import BAND_EDGES, DECISION
from cds_service.sources.addresses import is_web_address
from cds_service.web.models import figures
from cds_service.web.models.attributes import said, source_attributes
from cds_service.web.models.weights import effects


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("models", __name__, "static", "/static", "templates", "/models")
    models, active = service.assessor.models, service.config.models

    @pages.get("/", strict_slashes=False)
    def index() -> str:
        specs = [model.spec for model in models.values()]
        return render_template("models/index.html", models=specs, active=active)

    @pages.get("/<path:name>")
    def page(name: str) -> str:
        if name not in models:
            abort(404, "No model with this id is installed here.")
        model = models[name].spec
        return render_template(
            "models/model.html",
            model=model,
            active=active,
            said=said,
            groups=source_attributes(model),
            effects=effects(model, service.assessor.terms.observations.measures),
            figures=figures,
            decision=percent(DECISION),
            edges=[percent(edge) for edge in BAND_EDGES],
            has_link=is_web_address(model.source.url),
        )

    return pages
