"""All that `serve` answers: the hooks, the clinician's app, the worklist and the model pages."""

from flask import Flask

from cds_service.hooks import app as hooks
from cds_service.hooks.service import Service
from cds_service.web import app, models, pages, worklist


def create_app(service: Service) -> Flask:
    site = hooks.create_app(service)
    pages.install(site, service.config)
    site.register_blueprint(app.blueprint(service))
    site.register_blueprint(worklist.blueprint(service))
    site.register_blueprint(models.blueprint(service))
    return site
