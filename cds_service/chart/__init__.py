"""One patient's facts over time, and which parts of the chart could not be read."""
