"""Each chart, as a function from plain data to a Plotly figure in plain dicts (which cost no validation)."""
