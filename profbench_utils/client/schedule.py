"""The order of calls: a probe first, then report by report."""

import asyncio
import random
from collections import deque
from collections.abc import Sequence
from typing import Any

from profbench_utils.client.calls import Call
from profbench_utils.client.engine import Engine

PROBES = 3
OPEN_PREFIXES = 32  # more at once could push each other out of a server's cache


async def probe(engine: Engine, calls: Sequence[Call]) -> list[Call]:
    """Ask one call at a time until one works, so that a bad key or setting costs next to nothing. Returns the rest."""
    first = next((call for call in calls if call.native({})), calls[0])  # a file is the likeliest to be refused
    shortest = min(calls, key=lambda call: len(call.prefix))
    candidates = list(dict.fromkeys([first, shortest, calls[-1], *calls[:PROBES]]))
    tried, settings = [], first.settings
    for call in candidates[: PROBES if settings.learnt is None else 1]:
        tried.append(call)
        await engine.finish(engine.ask(call))
        if engine.stopped or call.note is None:
            break
    else:
        if settings.learnt is None:
            engine.stop(f"No call worked. {call.note}")
    return [call for call in calls if call not in tried]


async def dispatch(engine: Engine, calls: Sequence[Call]) -> None:
    """Send one call for a report, and the others once the server has cached its text."""
    groups: dict[Any, deque[Call]] = {}
    for call in calls:
        groups.setdefault((call.settings, call.prefix) if call.rest and call.prefix else call, deque()).append(call)
    cold = deque(groups.values())
    warm: deque[deque[Call]] = deque()
    warming: dict[asyncio.Task[Any], deque[Call]] = {}
    finished: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
    running = queued = 0
    while running or ((cold or warm) and not engine.stopped):
        while running < engine.throttle.limit and not engine.stopped:
            # With many calls in flight, warm the next reports before the queue runs dry.
            runs_low = not warm or queued < 2 * (engine.throttle.limit - 8)
            if cold and runs_low and len(warm) + len(warming) < OPEN_PREFIXES:
                group = cold.popleft()
                task = engine.start(engine.ask(group.popleft()))
                if group:
                    warming[task] = group
                    queued += len(group)
            elif warm:
                task = engine.start(engine.ask(warm[0].popleft()))
                queued -= 1
                if not warm[0]:
                    warm.popleft()
            else:
                break
            task.add_done_callback(finished.put_nowait)
            running += 1
            await asyncio.sleep(0)  # calls started together would wait for each other, there and back
        task = await finished.get()
        running -= 1
        if engine.failing:  # reports that always fail tend to be neighbours, and must not block the rest in every run
            random.shuffle(cold)
        if task in warming:
            warm.append(warming.pop(task))
        engine.reap(task)
