"""The clinician's app, launched from a card by SMART App Launch."""

from cds_service.web.app.routes import blueprint

__all__ = ["blueprint"]
