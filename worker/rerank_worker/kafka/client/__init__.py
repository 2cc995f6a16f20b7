"""aiokafka, set up to lose nothing, with its failures put in plain words.

Start with `consumer` for reading and `outbox` for writing. `cluster` and `topics` describe and
create topics, and `loop` runs any of these from synchronous code.

Fetched bytes become records in `batches`, which uses `budget`, `compression` and `records`.
`epochs` tells whether a log has lost records that were read.
Everything that reaches into aiokafka's private names is in `patches`.
"""
