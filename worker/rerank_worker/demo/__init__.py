"""The demo: sample feeds, a worker on the embedded broker, and each list before and after.

Start with `show`. `samples` makes the events, and `display` draws them.
"""
