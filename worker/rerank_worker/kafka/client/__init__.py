"""aiokafka, set up to lose nothing, with its failures put in plain words.

`consumer` reads, `outbox` writes, and `cluster` and `topics` administer. `loop` runs them from
plain code. Whatever reaches into aiokafka's internals is in `patches`. Fetched bytes become
records in `batches`, `compression` and `records`.
"""
