"""The report of `train` and `validate`, and the figures in it."""
