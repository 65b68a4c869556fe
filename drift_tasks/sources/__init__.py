"""Reads sources, and stages their rows between tasks."""
