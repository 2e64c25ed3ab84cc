"""One flow, which `results` runs: verdict table → sums by task → estimates → comparisons → boards.

Scores and biases are in percentage points.
"""
