"""What operators see of a worker: `health` probes, Prometheus `metrics` and `logs`."""
