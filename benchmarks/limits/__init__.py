"""A search for the events that cost `serve` the most. Start at `shapes`."""
