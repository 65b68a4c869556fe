# Generated data. In the last five weeks f1 and f2 stop moving together, while each looks as it always did.
name: butterfly
source: {path: ../../data/butterfly/points.parquet}
timestamp: ordered
schedule: weekly
reference: {start: 2020-01-06, end: 2020-03-16}
