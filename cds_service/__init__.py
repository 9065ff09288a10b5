"""Delirium decision support over CDS Hooks and FHIR."""
