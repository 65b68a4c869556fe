"""What a model predicts, and the arithmetic of how well."""
