"""Metrics of how the features move together."""
