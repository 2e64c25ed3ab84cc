"""See one call through: within the budget and the rate, with retries, storing each reply as it arrives."""

import asyncio
import random
from dataclasses import replace
from time import monotonic
from typing import Any

from profbench_utils.client.cache import PATIENCE
from profbench_utils.client.calls import Call
from profbench_utils.client.connection import Connection
from profbench_utils.client.endpoints import KNOWLEDGE, recognise
from profbench_utils.client.failures import Failure
from profbench_utils.client.ledger import ATTEMPTS, FAILING_REPORTS, Ledger, spare_requests
from profbench_utils.client.options import Options
from profbench_utils.client.protocol import SHORT_CAP
from profbench_utils.client.remedies import LEAST_USEFUL_CAP, refused_field, remedy, would_belie_name
from profbench_utils.client.replies import Fixes, Reply, dig
from profbench_utils.client.request_bodies import request
from profbench_utils.client.throttle import Throttle
from profbench_utils.errors import log

WASTEFUL_ATTEMPTS = 3
FIRST_BACKOFF = 0.25  # seconds, doubled each time
LONGEST_WAIT = 300
LONGEST_REFUSAL = 130  # seconds in which nothing gets through: longer than any limit by the minute lasts


class Engine:
    def __init__(self, ledger: Ledger, options: Options) -> None:
        self.endpoint = ledger.settings[0].endpoint
        self.ledger, self.options = ledger, options
        self.budget, self.price = ledger.budget, ledger.price
        self.budget.excess = 0
        self.throttle = Throttle(self.endpoint.concurrency, options.concurrency, options.rpm, options.tpm)
        self.connection = Connection(self.endpoint)
        self.stopped: str | None = None
        self.is_shut_out = False  # no other model at this endpoint would fare better
        self.tasks: set[asyncio.Task[Any]] = set()
        self.in_flight: dict[asyncio.Task[Any] | None, asyncio.Timeout] = {}
        self.gate, self.landed = asyncio.Lock(), asyncio.Event()
        self.failing: set[str] = set()  # the reports whose calls have failed for good since the last reply
        self.spare_requests = spare_requests(len(ledger.pending()))
        self.last_reply_at, self.longest_reply = monotonic(), 0
        self.has_warned = self.has_met_server = False
        self.context: int | None = None  # tokens, at a server that cuts longer prompts in silence
        self.slots: int | None = None  # at a server where each has a prompt cache of its own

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
        """An error ends the run like any other stop, so that what is paid for still gets saved."""
        if not task.cancelled() and (error := task.exception()):
            self.stop(self.connection.scrub(f"{type(error).__name__}: {error}"))

    async def ask(self, call: Call) -> None:
        """Get an answer, or leave the reason why not in the call's note."""
        self.ledger.asked.add(call)
        fixes = call.next_fixes()
        failures: list[Failure] = []
        while not self.stopped and (reply := await self.send(call, fixes)):
            failure = reply.failure
            if not failure:
                self.failing.clear()
                if call.is_done() or call in self.ledger.doubted:
                    return
                fixes = call.next_fixes()
            elif failure.is_about_account or (failure.wait or 0) > LONGEST_WAIT:
                self.is_shut_out = failure.is_about_account
                self.stop(self.connection.explain(failure))
            elif failure.status and (bent := remedy(call.settings, failure, reply.fixes, bool(call.native(fixes)))):
                fixes = bent
            elif self.may_repeat(failures := [*failures, failure]):
                await self.back_off(failure, len(failures))
            else:
                return self.give_up(call, failure, fixes)

    def may_repeat(self, failures: list[Failure]) -> bool:
        last = failures[-1]
        if last.is_fatal or not last.is_transient:
            return False
        if last.is_rate_limit:  # it costs nothing, and the call's turn will come
            return len(failures) < ATTEMPTS or monotonic() - self.last_reply_at < LONGEST_REFUSAL
        errors = [failure for failure in failures if not failure.is_rate_limit]
        if len(errors) >= ATTEMPTS or sum(error.is_wasteful for error in errors) >= WASTEFUL_ATTEMPTS:
            return False
        return not last.may_be_billed or self.take_spare_request()

    def take_spare_request(self) -> bool:
        self.spare_requests -= 1
        return self.spare_requests >= 0

    def give_up(self, call: Call, failure: Failure, fixes: Fixes) -> None:
        """Leave the call unanswered, and stop the run if the fault is not this prompt's own."""
        field = refused_field(call.settings, failure, fixes, has_pdf=False) if failure.status in (400, 422) else None
        if would_belie_name(call.settings, failure, field):
            self.stop(f"The endpoint refuses this --{field}, and the results would be named after it. {failure}")
        elif not failure.was_sent and not self.ledger.new:
            self.is_shut_out = True
            self.stop(self.connection.explain(failure))
        elif failure.is_fatal:
            self.stop(self.connection.explain(failure))
        elif failure.is_transient or failure.status == 403:
            self.failing.add(call.prefix)
            if len(self.failing) >= FAILING_REPORTS:
                self.stop(f"The endpoint keeps failing. {self.connection.explain(failure)}")

    async def back_off(self, failure: Failure, failures: int) -> None:
        if not self.has_warned:
            self.has_warned = True
            log.warning(f"Retrying, here and wherever else needed. {failure}")
        backoff = FIRST_BACKOFF * 2 ** min(failures - 1, ATTEMPTS - 2) * random.uniform(0.75, 1.25)
        await asyncio.sleep(0 if self.stopped else max(failure.wait or 0, backoff))

    async def send(self, call: Call, fixes: Fixes) -> Reply | None:
        """One HTTP request, or None if the run has stopped."""
        async with self.gate:
            await self.until_saved()
            fixes, worst = await self.afford(call, fixes) if self.budget.is_limited else (fixes, 0.0)
            tokens = call.tokens_in(fixes)[0] + self.longest_reply if self.options.tpm else 0
            ticket = 0 if self.stopped else await self.throttle.turn(tokens)
        if self.stopped:
            return None
        timeout = self.options.timeout or 300 + call.settings.cap(fixes) / 20
        task, began, reserve = asyncio.current_task(), monotonic(), worst + self.budget.excess
        self.budget.reserved += reserve
        try:
            body, reply = await self.post(call, fixes, timeout)
        except asyncio.CancelledError:
            self.ledger.write_off(call, fixes)
            raise
        finally:
            del self.in_flight[task]
            self.budget.reserved -= reserve
            self.landed.set()
        reply.fixes = fixes | {"context": self.context} if self.context else fixes
        if reply.failure and reply.failure.may_be_billed and not reply.tokens_in:
            self.ledger.write_off(call, fixes)
        with self.ledger.cache.gathering():
            self.ledger.keep(call.settings, call.key, body, reply)
        if reply.failure and reply.failure.is_rate_limit:
            self.throttle.on_rate_limit(ticket, reply.failure.wait)
        elif not reply.failure:
            self.on_reply(reply, monotonic() - began, timeout)
        return reply

    async def post(self, call: Call, fixes: Fixes, timeout: float) -> tuple[str, Reply]:
        try:
            # A deadline for the whole call, since some endpoints trickle whitespace to keep a connection open.
            async with asyncio.timeout(timeout) as self.in_flight[asyncio.current_task()]:
                body, reply = await self.connection.post(*request(call, fixes))
                if not reply.failure and not self.has_met_server:
                    await self.meet_server(body, call.settings.model)
        except TimeoutError:
            return "", Reply(failure=Failure("The call timed out.", is_wasteful=True))
        return body, reply

    async def find_effort_field(self) -> None:
        """Older builds of llama.cpp read the effort only in a field of their own, and ignore the usual one."""
        known = KNOWLEDGE["endpoints"]["llamacpp"]
        is_in_doubt = self.endpoint.name == "generic" and self.ledger.settings[0].effort
        if is_in_doubt and dig(await self.connection.status(known["status_path"]), "total_slots"):
            for settings in self.ledger.settings:
                settings.endpoint = replace(self.endpoint, effort_as=known["effort_as"])

    async def meet_server(self, body: str, model: str) -> None:
        """Ask a local server about itself, now that it has loaded the model."""
        path = recognise(self.endpoint, body).status_path
        status = await self.connection.status(path) if path else None
        self.has_met_server, self.slots = True, dig(status, "total_slots")
        for loaded in dig(status, "models") or []:
            if str(dig(loaded, "name")).lower() in (model.lower(), f"{model.lower()}:latest"):
                self.context = dig(loaded, "context_length")

    def on_reply(self, reply: Reply, seconds: float, timeout: float) -> None:
        self.last_reply_at = monotonic()
        self.longest_reply = max(self.longest_reply, reply.tokens_out or 0)
        self.throttle.on_reply(seconds, reply.tokens_out or 0, len(self.in_flight))
        # Time spent in the queue of a slow server that is making progress does not count against a call.
        if seconds > timeout / 8:
            for deadline in self.in_flight.values():
                if not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + timeout)

    async def until_saved(self) -> None:
        """Nothing more is bought while a reply waits to be stored."""
        cache = self.ledger.cache
        if not cache.trouble:
            cache.flush()
        while cache.is_locked:
            cache.say_locked()
            await asyncio.sleep(PATIENCE)
            cache.flush()
        if cache.trouble:
            self.stop(f"{cache.path} cannot be written: {cache.trouble}.")

    async def afford(self, call: Call, fixes: Fixes) -> tuple[Fixes, float]:
        """Wait until the call's worst case fits the budget. A call that is alone may get a lower cap to fit."""
        budget, settings, worst = self.budget, call.settings, self.price.worst(call, fixes)
        while worst > budget.left and self.in_flight:
            self.landed.clear()
            await self.landed.wait()
        cap = settings.cap(fixes)
        least = max(SHORT_CAP if "check" in fixes else LEAST_USEFUL_CAP, 2 * self.longest_reply)
        while worst > budget.left:
            cap //= 2
            if cap < least or settings.cap_sets_effort:
                self.stop(budget.exhaust(worst))
                break
            fixes = fixes | {"budget": cap}
            worst = self.price.worst(call, fixes)
        return fixes, worst
