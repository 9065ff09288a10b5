"""A mock EHR in the browser that calls the real service."""

from cds_service.web.demo.launch import run

__all__ = ["run"]
