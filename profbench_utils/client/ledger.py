"""A run's books: its calls, the replies that each has had, and what they cost."""

import sys
from collections.abc import Sequence

from tqdm.auto import tqdm

from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Price
from profbench_utils.client.options import Options
from profbench_utils.client.protocol import Settings
from profbench_utils.client.replies import Fixes, Reply

ATTEMPTS = 7
FAILING_REPORTS = 4  # in a row, to blame the endpoint: more than the three that a ProfBench task has


def spare_requests(calls: int) -> int:
    """How often a whole run may repeat a request that was perhaps billed. This is what bounds its cost."""
    return min((ATTEMPTS - 1) * calls, 30 + calls // 4)


class Ledger:
    def __init__(self, cache: Cache, price: Price, options: Options, calls: Sequence[Call]) -> None:
        self.cache, self.price, self.budget = cache, price, options.budget
        self.retry_unscored = options.retry_unscored
        self.calls = {call.key: call for call in calls}
        self.settings = list(dict.fromkeys(call.settings for call in calls))
        self.asked: set[Call] = set()  # in this run
        self.new: list[Reply] = []
        self.unanswered: list[float] = []  # the worst case of each request that got no reply and may have been billed
        self.doubted: dict[Call, tuple[str, Reply]] = {}  # refusals by an endpoint that may be refusing everything
        self.spent = 0.0
        self.bar: tqdm | None = None
        self.counted: set[str] = set()
        for settings in self.settings:
            for key, reply in cache.replies(settings.key):
                self._hand_out(settings, key, reply)

    def _hand_out(self, settings: Settings, key: str, reply: Reply) -> None:
        if key in self.calls:
            self.calls[key].receive(reply)
        if not reply.failure:
            settings.learn(reply, is_own=key in self.calls)

    def pending(self, settings: Settings | None = None) -> list[Call]:
        """The calls that this run has still to ask."""
        calls = [call for call in self.calls.values() if settings in (None, call.settings) and call not in self.asked]
        return [call for call in calls if not call.is_done() or self._is_to_retry(call)]

    def _is_to_retry(self, call: Call) -> bool:
        return self.retry_unscored and call.settings.role == "judge" and call.verdict() is None

    def show_progress(self, name: str, total: int) -> tqdm:
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log file needs fewer lines
        self.bar = tqdm(desc=name, total=total, unit="call", smoothing=0.02, mininterval=0.2 if is_watched else 30)
        return self.bar

    def keep(self, settings: Settings, key: str, body: str, reply: Reply, origin: str | None = None) -> None:
        """Hand a reply to the cache before anything else is done with it. A failure is kept only if it used tokens."""
        call = self.calls.get(key)
        if reply.failure and not reply.tokens_in:
            if call:
                call.note = str(reply.failure)
        elif call and reply.turned_away and not origin and not self.new:
            self.doubted[call], call.note = (body, reply), str(reply.turned_away)
        elif not (origin and self.cache.has_origin(origin)):
            self._store(settings, key, body, reply, origin)
            self._accept_doubted()

    def _accept_doubted(self) -> None:
        for call, (body, reply) in self.doubted.items():
            self._store(call.settings, call.key, body, reply)
        self.doubted.clear()

    def settle_doubts(self) -> str | None:
        """Why a run that got nothing but refusals is not accepted. A few stand if the model has answered before."""
        is_few = len({call.prefix for call in self.doubted}) < FAILING_REPORTS
        if is_few and all(call.settings.seen.fixes is not None for call in self.doubted):
            self._accept_doubted()
        return self.all_refused() if self.doubted else None

    def all_refused(self) -> str:
        return f"The endpoint refused every prompt, so no refusal was stored. {next(iter(self.doubted)).note}"

    def _store(self, settings: Settings, key: str, body: str, reply: Reply, origin: str | None = None) -> None:
        call = self.calls.get(key)
        self.price.stamp(reply, batch=origin is not None)
        self.cache.add(settings.key, key, body, reply, origin)
        self.new.append(reply)
        self.spent += reply.cost_usd or reply.billed_usd or 0
        self._hand_out(settings, key, reply)
        if call and self.budget.is_limited:
            self.budget.charge(reply, self.price.worst(call, reply.fixes))
        if self.bar is not None and call and key not in self.counted:
            self.counted.add(key)
            self.bar.set_postfix_str(f"${self.spent:.4f}" if self.spent else "", refresh=False)
            self.bar.update()

    def write_off(self, call: Call, fixes: Fixes) -> None:
        """Count the worst case of a request that the endpoint may have finished, and billed, unheard."""
        self.unanswered.append(self.price.worst(call, fixes))
        self.budget.spent += self.unanswered[-1]
