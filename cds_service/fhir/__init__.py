"""Lenient, typed reading of FHIR, and the resources we emit."""
