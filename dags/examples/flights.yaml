# A model that predicts late arrivals, on the flights that left New York in 2013. A blizzard strikes on 8 February.
name: flights
source: {path: ../../data/flights/scored.parquet}
timestamp: scheduled_at
timezone: America/New_York
reference: {start: 2013-01-08, end: 2013-02-05}
features: [dep_time, dep_delay, distance, carrier, dest]
segments: [origin]
prediction: predicted_late
score: late_score
target: late
labels:
  source: {path: ../../data/flights/labels.parquet}
  key: flight_id
  timestamp: known_at  # two days after the flight
  lookback: 4d
alerts:
  asset: flights_drift  # starts retrain_flights
