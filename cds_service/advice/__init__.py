"""Which cards to show, with which bundles and drug advice."""
