"""What is about the machine, not the maths.

`jit` has the decorators that compile kernels, and `cache` keeps the results. `scanner` and
`interner` turn columns of ids and categories into integer codes.
"""
