"""Normals that are learned after the reference: of accepted changes, new features and new versions."""
