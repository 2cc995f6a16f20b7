"""A checked batch in, a diversified list and a metric event for each of its events out.

There is no I/O here, and no wire format. Start at `prepare`, which turns the batch's `items` into
arrays and applies the `scoring` and `rules` of a `profile`. Then `rank` calls the package
`ranking`, and `results` writes the picks up as documents.
"""
