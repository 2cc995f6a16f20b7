"""A checked event in, a diversified list and a metric event out. No I/O, and no wire format.

Start at `request`. It turns an event's `items` into arrays, applies the `scoring` and `rules` of a
`profile`, and calls `ranking`. `results` writes the picks up as documents.
"""
