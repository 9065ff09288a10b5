"""Which past admissions had delirium, by five methods."""
