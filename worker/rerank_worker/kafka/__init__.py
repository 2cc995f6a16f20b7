"""Everything Kafka. `worker` is the `run` command, `tools` the others, and both use `client`."""
