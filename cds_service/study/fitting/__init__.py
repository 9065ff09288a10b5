"""Fits models. Only this package needs the `train` extra."""
