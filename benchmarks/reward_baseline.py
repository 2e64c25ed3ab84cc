"""The yardstick for reward.py: autorubric at its defaults, with one grader and all of a step's completions at once."""

import asyncio
import json
import sys
import time

from autorubric import LLMConfig, Rubric
from autorubric.graders import CriterionGrader


async def main() -> None:
    grader = CriterionGrader(judge_model_config=LLMConfig(model="openai/judge", api_base=sys.argv[1], api_key="none"))
    seconds = []
    for step in json.load(sys.stdin):
        began, used = time.perf_counter(), time.process_time()
        rubrics = [Rubric.from_dict([{"weight": 1, "requirement": text} for text in own]) for own in step["rubrics"]]
        pairs = zip(rubrics, step["completions"], strict=True)
        results = await asyncio.gather(*(rubric.grade(to_grade=text, grader=grader) for rubric, text in pairs))
        seconds.append((time.perf_counter() - began, time.process_time() - used))
        assert all(result.score == 1 for result in results)
    print(json.dumps(seconds))


asyncio.run(main())
