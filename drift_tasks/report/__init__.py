"""Charts and pages, shared by the Airflow page, the HTML report and notebooks."""
