"""What operators see: `health` probes, Prometheus `metrics`, `logs`, and `traces` of `spans`."""
