"""The pages that run in a browser."""
