"""Results, baselines and incidents in SQL, on Postgres or SQLite."""
