"""The pipeline as plain functions: extract → fit_on_reference → chunk_and_validate → compute_drift → alert."""
