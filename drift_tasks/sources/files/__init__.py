"""Reads files, folders and lake tables, local or on an object store."""
