"""A page for each installed model. It holds no patient data, so it needs no login."""

from flask import Blueprint, abort, render_template

from cds_service.advice.text import percent
from cds_service.hooks.service import Service
from cds_service.models import safety
from cds_service.models.recipes import PREOPERATIVE
from cds_service.models.result import BAND_EDGES, DECISION
from cds_service.models.spec import Linear
from cds_service.sources.addresses import is_web_address
from cds_service.web.models import figures, standing
from cds_service.web.models.attributes import said, source_attributes
from cds_service.web.models.reliance import reliance, subjects
from cds_service.web.models.weights import effects, equations


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("models", __name__, "static", "/static", "templates", "/models")
    models, terms = service.assessor.models, service.assessor.terms
    shared = {"active": service.config.models, "standing": standing, "safety": safety}

    @pages.get("/", strict_slashes=False)
    def index() -> str:
        specs = [model.spec for model in models.values()]
        return render_template("models/index.html", models=specs, **shared)

    @pages.get("/<path:name>")
    def page(name: str) -> str:
        if name not in models:
            abort(404, "No model with this id is installed here.")
        model = models[name].spec
        about = subjects(model, terms)
        preoperative = model.recipe in PREOPERATIVE
        has_effects = preoperative and isinstance(model.scorer, Linear)
        return render_template(
            "models/model.html",
            model=model,
            **shared,
            preoperative=preoperative,
            threshold=standing.threshold(model, service.config.daily_threshold),
            inputs=sorted(set(about.values())),
            reliance=None if has_effects else reliance(model.scorer, about),
            equations=equations(models[name]) if preoperative else [],
            said=said,
            groups=source_attributes(model),
            effects=effects(models[name], about, terms.observations.measures)
            if has_effects
            else [],
            figures=figures,
            decision=percent(DECISION),
            edges=[percent(edge) for edge in BAND_EDGES],
            has_link=is_web_address(model.source.url),
        )

    return pages
