"""The models' inputs, each computed from a chart as of an instant."""

from cds_service.features import cognition, diagnoses, drugs, measurements, surgery

# Importing a module registers its features.
__all__ = ["cognition", "diagnoses", "drugs", "measurements", "surgery"]
