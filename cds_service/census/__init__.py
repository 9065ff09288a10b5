"""The morning run: everyone in hospital, assessed, ranked and kept."""
