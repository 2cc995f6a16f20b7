"""Everything Kafka, and no maths.

`worker` runs one `session` after another. A session takes records from the `reader`, hands them
to the handler, lets the `router` put the outputs in an `outbox`, and has `lanes` send and commit.
"""
