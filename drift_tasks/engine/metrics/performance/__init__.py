"""A model's performance, realized or estimated."""
