"""The census's list as a page, for the practitioners whom a site allows."""

from cds_service.web.worklist.routes import blueprint

__all__ = ["blueprint"]
