"""Arrays in, positions out.

Start at `strategies/mmr.py`, then `greedy`, the loop that most strategies share. `similarity` and
`bitsets` tell items apart, `constraints` keeps the business rules, and `stages` chains strategies.
"""
