"""See one call through: within the budget and the rate, with retries, storing each reply as it arrives."""

import asyncio
import random
from time import monotonic
from typing import Any

from profbench_utils.client.calls import EMPTY, Call
from profbench_utils.client.connection import UNREACHABLE, Connection
from profbench_utils.client.endpoints import Endpoint
from profbench_utils.client.ledger import Ledger
from profbench_utils.client.replies import Failure, Fixes, Reply
from profbench_utils.client.throttle import Throttle
from profbench_utils.errors import log

ATTEMPTS = 7  # for failures that cost nothing
PAID_ATTEMPTS = 3  # for those that may: timeouts and empty replies
FIRST_BACKOFF = 0.25  # seconds, doubled each time
LONGEST_WAIT = 300
FAILING_REPORTS = 4  # in a row, to blame the endpoint: more than the three that a ProfBench task has
TIMED_OUT = "The call timed out."


class Engine:
    def __init__(self, endpoint: Endpoint, ledger: Ledger, concurrency: int | None, timeout: float | None) -> None:
        self.ledger, self.timeout = ledger, timeout
        self.budget, self.price = ledger.budget, ledger.price
        self.budget.excess = 0
        self.throttle = Throttle(endpoint.concurrency, concurrency)
        self.connection = Connection(endpoint, self.throttle.ceiling)
        self.stopped: str | None = None
        self.is_shut_out = False  # no other model at this endpoint would fare better
        self.tasks: set[asyncio.Task[Any]] = set()
        self.in_flight: dict[asyncio.Task[Any] | None, asyncio.Timeout] = {}
        self.gate, self.landed = asyncio.Lock(), asyncio.Event()
        self.failing: set[str] = set()  # the reports whose calls have failed for good since the last reply
        self.longest_reply = 0
        self.has_warned = False

    def stop(self, reason: str, abandon: bool = False) -> None:
        """Send nothing more. Calls in flight are paid for, so they may finish unless abandoned."""
        self.stopped = self.stopped or reason
        for task in self.tasks:
            if abandon or task not in self.in_flight:
                task.cancel()

    def start(self, work: Any) -> asyncio.Task[Any]:
        """Run a coroutine as a task that `stop` can reach."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        if self.stopped:
            task.cancel()
        return task

    async def finish(self, work: Any) -> None:
        task = self.start(work)
        await asyncio.wait([task])
        self.reap(task)

    def reap(self, task: asyncio.Task[Any]) -> None:
        """A full disk or a bug ends the run like any other stop, so that what is paid for still gets saved."""
        if not task.cancelled() and (error := task.exception()):
            self.stop(self.connection.scrub(f"{type(error).__name__}: {error}"))

    async def ask(self, call: Call) -> None:
        """Get an answer, or leave the reason why not in the call's note."""
        settings, fixes = call.settings, call.next_fixes()
        failures = paid_failures = replies_seen = 0
        while not self.stopped and (reply := await self.send(call, fixes)):
            call.note = call.fault(reply)
            failure = Failure(EMPTY) if call.note == EMPTY else reply.failure
            if not call.note and settings.more_room(reply):
                fixes = call.next_fixes()
            elif not failure:
                if not call.note:
                    settings.learn(fixes)
                    self.failing.clear()
                return
            elif failure.is_fatal or (failure.wait or 0) > LONGEST_WAIT:
                self.is_shut_out = failure.is_about_account
                self.stop(self.connection.explain(failure))
            elif remedy := settings.remedy(failure, reply.fixes, has_pdf=bool(call.native(fixes))):
                fixes = fixes | remedy
            elif not failure.is_transient:
                return
            else:
                failures += 1
                paid_failures += failure.message in (EMPTY, TIMED_OUT)
                # Under a rate limit, a call keeps trying for as long as others get through.
                is_queueing = failure.is_rate_limit and len(self.ledger.new) > replies_seen
                replies_seen = len(self.ledger.new)
                if (failures >= ATTEMPTS and not is_queueing) or paid_failures >= PAID_ATTEMPTS:
                    return self.give_up(call, failure)
                await self.back_off(failure, failures)

    def give_up(self, call: Call, failure: Failure) -> None:
        self.failing.add(call.prefix)
        self.is_shut_out |= failure.message.startswith(UNREACHABLE) and not self.ledger.new
        if self.is_shut_out or len(self.failing) >= FAILING_REPORTS:
            self.stop(f"The endpoint keeps failing. {failure}")

    async def back_off(self, failure: Failure, failures: int) -> None:
        if not self.has_warned:
            self.has_warned = True
            log.warning(f"Retrying, here and wherever else needed. {failure}")
        backoff = FIRST_BACKOFF * 2 ** min(failures - 1, ATTEMPTS) * random.uniform(0.75, 1.25)
        await asyncio.sleep(0 if self.stopped else max(failure.wait or 0, backoff))

    async def send(self, call: Call, fixes: Fixes) -> Reply | None:
        """One HTTP request, or None if the run has stopped."""
        async with self.gate:
            fixes, worst = await self.afford(call, fixes) if self.budget.is_limited else (fixes, 0.0)
            ticket = 0 if self.stopped else await self.throttle.turn()
        if self.stopped:
            return None
        timeout = self.timeout or 300 + call.settings.cap(fixes) / 20
        task, began, reserve = asyncio.current_task(), monotonic(), worst + self.budget.excess
        self.budget.reserved += reserve
        try:
            # A deadline for the whole call, since some endpoints trickle whitespace to keep a connection open.
            async with asyncio.timeout(timeout) as self.in_flight[task]:
                body, reply = await self.connection.post(*call.request(fixes))
        except TimeoutError:
            body, reply = "", Reply(failure=Failure(TIMED_OUT))
            self.budget.spent += worst  # the server may have finished it, and billed it
        finally:
            del self.in_flight[task]
            self.budget.reserved -= reserve
            self.landed.set()
        reply.fixes, seconds = fixes, monotonic() - began
        self.ledger.keep(call.settings, call.key, body, reply)
        if reply.failure and reply.failure.is_rate_limit:
            self.throttle.on_rate_limit(ticket, reply.failure.wait)
        elif not reply.failure:
            self.longest_reply = max(self.longest_reply, reply.tokens_out or 0)
            self.throttle.on_reply(seconds, reply.tokens_out or 0, len(self.in_flight))
            # Time spent in the queue of a slow server that is making progress does not count against a call.
            for deadline in self.in_flight.values() if seconds > timeout / 8 else []:
                if not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + timeout)
        return reply

    async def afford(self, call: Call, fixes: Fixes) -> tuple[Fixes, float]:
        """Wait until the call's worst case fits the budget. A call that is alone may get a lower cap to fit."""
        budget, settings, worst = self.budget, call.settings, self.price.worst(call, fixes)
        while worst > budget.left and self.in_flight:
            self.landed.clear()
            await self.landed.wait()
        cap = settings.cap(fixes)
        while worst > budget.left:
            cap //= 2
            if cap < max(256, 2 * self.longest_reply) or settings.cap_sets_effort:
                self.stop(budget.exhaust(worst))
                break
            fixes = fixes | {"budget": cap}
            worst = self.price.worst(call, fixes)
        return fixes, worst
