"""Why a chunk alerts, and whether it matters."""
