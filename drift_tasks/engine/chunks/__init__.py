"""From a table to rows in chunks and groups, with a role for each column."""
