"""A run's books: its calls, the replies that each has had, and what they cost."""

import sys
from collections.abc import Sequence

from tqdm.auto import tqdm

from profbench_utils.client.cache import Cache
from profbench_utils.client.calls import Call
from profbench_utils.client.costs import Budget, Price
from profbench_utils.client.protocol import Settings
from profbench_utils.client.replies import Reply


class Ledger:
    def __init__(self, cache: Cache, price: Price, budget: Budget, calls: Sequence[Call]) -> None:
        self.cache, self.price, self.budget = cache, price, budget
        self.calls = {call.key: call for call in calls}
        self.new: list[Reply] = []
        self.spent = 0.0
        self.bar: tqdm | None = None
        self.counted: set[str] = set()
        for settings in {call.settings for call in calls}:
            for key, reply in cache.replies(settings.key):
                call = self.calls.get(key)
                if call:
                    call.replies.append(reply)
                if settings.learnt is None and not (
                    (call.fault(reply) if call else reply.failure) or settings.more_room(reply)
                ):
                    settings.learn(reply.fixes)

    def show_progress(self, name: str, total: int) -> tqdm:
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log file needs fewer lines
        self.bar = tqdm(desc=name, total=total, unit="call", smoothing=0.02, mininterval=0.2 if is_watched else 30)
        return self.bar

    def keep(self, settings: Settings, key: str, body: str, reply: Reply, origin: str | None = None) -> None:
        """Commit a reply before anything else is done with it. A failure is kept only if it used tokens."""
        if reply.failure and not reply.tokens_in:
            return
        self.price.stamp(reply, batch=origin is not None)
        if not self.cache.add(settings.key, key, body, reply, origin):
            return
        self.new.append(reply)
        self.spent += reply.cost_usd or reply.billed_usd or 0
        if call := self.calls.get(key):
            call.replies.append(reply)
            if self.budget.is_limited:
                self.budget.charge(reply, self.price.worst(call, reply.fixes))
        if self.bar is not None and call and key not in self.counted:
            self.counted.add(key)
            self.bar.set_postfix_str(f"${self.spent:.4f}" if self.spent else "", refresh=False)
            self.bar.update()
