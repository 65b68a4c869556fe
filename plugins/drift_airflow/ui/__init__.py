"""The drift pages as a web application inside Airflow's API server."""
