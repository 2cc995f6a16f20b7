"""What the commands other than `run` do on Kafka, a file for each."""
