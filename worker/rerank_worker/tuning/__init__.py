"""`rerank-worker tune`: replays recorded events under many settings, and recommends one.

Start at study.py, which goes through the steps. `dataset` loads the events, `space` says what can
be tried and `search` what is, `replay` runs it, `cohort` averages it, and `goal` chooses. The rest
write the outcome down.
"""
