"""Time a training step's rewards against a loopback mock: `python -m benchmarks.reward [PYTHON]`.

PYTHON is the interpreter of another environment, which has autorubric. Without it, only `pb.reward` is timed.
Prints a Markdown table, and exits with 1 if a step takes over 4 round trips.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import profbench_utils as pb
from tests.mock_endpoint import MockEndpoint, Request, ok
from tests.models.workload import tasks

COMPLETIONS, CRITERIA, STEPS, RUNS = 16, 9, 6, 3
LATENCY, MOST_ROUND_TRIPS = 0.2, 4
Step = dict[str, list[Any]]


def workload() -> list[Step]:
    """Each step has four prompts with four completions, and no text comes twice."""
    rows = tasks(4 * STEPS, 4 * STEPS * CRITERIA, 5000)
    texts = [f"Draft {draft}. {row['o3_response']}" for row in rows for draft in range(4)]
    rubrics = [[item["criterion_description"] for item in row["rubrics"]] for row in rows for _ in range(4)]
    starts = range(0, len(texts), COMPLETIONS)
    return [{"completions": texts[at : at + COMPLETIONS], "rubrics": rubrics[at : at + COMPLETIONS]} for at in starts]


async def reply(request: Request) -> dict[str, Any]:
    """Every criterion is met, in the form that was asked for."""
    await asyncio.sleep(LATENCY)
    as_json = json.dumps({"criterion_status": "MET", "explanation": "It does."})
    return ok(as_json if "response_format" in request.body else "Yes", tokens_in=1600)


def ours(url: str, steps: list[Step]) -> list[float]:
    reward, seconds = pb.reward("judge", base_url=url), []
    for step in steps:
        began = time.perf_counter()
        rewards = reward(**step)
        seconds.append(time.perf_counter() - began)
        assert min(rewards) > 0.999
    return seconds


def theirs(url: str, steps: list[Step]) -> list[float]:
    """Away from any key or .env file, and with LiteLLM's own copies of what it would download."""
    env = {f"LITELLM_LOCAL_{name}": "True" for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS")}
    script = Path(__file__).with_name("reward_baseline.py").resolve()
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output(
            [Path(sys.argv[1]).absolute(), "-I", script, url],
            input=json.dumps(steps).encode(),
            env=env | {"PATH": os.defpath, "HOME": folder},
            cwd=folder,
        )
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    steps, tools = workload(), {"`pb.reward`": ours} | ({"autorubric": theirs} if sys.argv[1:] else {})
    runs: dict[str, list[list[float]]] = {name: [] for name in tools}
    for _ in range(RUNS):
        for name, run in tools.items():
            with MockEndpoint(reply, record=False) as server:
                runs[name].append([seconds / LATENCY for seconds in run(server.url, steps)])
            assert server.count == STEPS * COMPLETIONS * CRITERIA, f"{name} made {server.count} calls"
    first = {name: statistics.median(run[0] for run in own) for name, own in runs.items()}
    later = {name: statistics.median(trips for run in own for trips in run[1:]) for name, own in runs.items()}
    print("| Round trips | First step | Later steps |\n|---|--:|--:|")
    for name in tools:
        print(f"| {name} | {first[name]:.1f} | {later[name]:.1f} |")
    sys.exit(max(first["`pb.reward`"], later["`pb.reward`"]) > MOST_ROUND_TRIPS)


if __name__ == "__main__":
    main()
