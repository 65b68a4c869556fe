# Keep the version equal to the apache-airflow pin in requirements.txt.
FROM apache/airflow:slim-3.4.1-python3.14

USER root
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
USER airflow

COPY --chown=airflow:root . /tmp/source
RUN pip install --no-cache-dir --constraint /tmp/source/requirements.txt \
    "/tmp/source[postgres,slack,webhook,s3,celery,demo]" apache-airflow-providers-fab
RUN drift-airflow examples /opt/airflow
