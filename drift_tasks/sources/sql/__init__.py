"""Reads tables and queries of SQL databases."""
