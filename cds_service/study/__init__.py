"""Cohorts, labels, training and validation."""
