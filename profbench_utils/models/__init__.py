"""What is asked of models: to judge, to generate, or both under one cost limit."""

from profbench_utils.client import Options, Summary
from profbench_utils.models.generating import generate
from profbench_utils.models.grading import Grade, grade, grade_async
from profbench_utils.models.judging import judge
from profbench_utils.models.reward import reward
from profbench_utils.models.sweeps import evaluate, roster, sweep

__all__ = [
    "Grade",
    "Options",
    "Summary",
    "evaluate",
    "generate",
    "grade",
    "grade_async",
    "judge",
    "reward",
    "roster",
    "sweep",
]
