"""Metrics of one column's distribution."""
