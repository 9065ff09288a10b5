"""Where a chart comes from: prefetch, a FHIR server or files."""
