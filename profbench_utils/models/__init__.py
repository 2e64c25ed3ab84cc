"""What is asked of models: to judge, to generate, or both under one cost limit."""

from profbench_utils.client.options import Options
from profbench_utils.client.summary import Summary
from profbench_utils.models.generating import generate
from profbench_utils.models.judging import judge
from profbench_utils.models.sweeps import evaluate, roster, sweep

__all__ = ["Options", "Summary", "evaluate", "generate", "judge", "roster", "sweep"]
