"""Prices, and the limit on what a run may spend. An unknown cost is None, never zero."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from profbench_utils.client.attempts import Attempt
from profbench_utils.client.endpoints import KNOWLEDGE, Endpoint, traits
from profbench_utils.client.replies.reading import Reply
from profbench_utils.client.requests.bodies import MOST_SEARCHES
from profbench_utils.client.requests.calls import Call
from profbench_utils.errors import InputError

SEARCH_FEE = 0.01  # dollars a search at OpenAI, beside the tokens


def total(amounts: Iterable[Any]) -> Any:
    """A sum that is unknown if any part is."""
    amounts = list(amounts)
    return None if None in amounts else sum(amounts)


class Price:
    """Dollars per million tokens: the user's, or else the model's list price in the genai-prices catalogue."""

    def __init__(self, model: str, endpoint: Endpoint, given: str | Sequence[float] | None) -> None:
        self.model = model
        self.given = None if given is None else _parse_price(given)
        home = KNOWLEDGE["endpoints"].get(traits(model).home, {})
        self.catalogue = None if self.given else endpoint.catalogue or home.get("catalogue")
        self.is_providers_own = endpoint.catalogue is not None
        if self.of(1, 1) is None:
            self.catalogue = None

    @property
    def is_known(self) -> bool:
        return bool(self.given or self.catalogue)

    def of(self, tokens_in: int | None, tokens_out: int | None) -> float | None:
        """The list price, with no discount, as in the paper."""
        if tokens_in is None or tokens_out is None:
            return None
        if self.given:
            return (tokens_in * self.given[0] + tokens_out * self.given[1]) / 1e6
        return self._look_up(Reply(tokens_in=tokens_in, tokens_out=tokens_out), batch=False)

    def stamp(self, reply: Reply, batch: bool) -> None:
        """Set a new reply's costs. An endpoint's own statement of its charge outranks the catalogue."""
        reply.cost_usd = self.of(reply.tokens_in, reply.tokens_out)
        if reply.billed_usd is None and reply.cost_usd is not None and self.is_providers_own:
            reply.billed_usd = total([self._look_up(reply, batch), reply.searches * SEARCH_FEE])

    def cost(self, reply: Reply) -> float | None:
        """The list price on the day of the reply, unless the user names another."""
        if self.given or reply.cost_usd is None:
            return self.of(reply.tokens_in, reply.tokens_out)
        return reply.cost_usd

    def worst(self, call: Call, attempt: Attempt) -> float:
        settings = call.settings
        surcharge = 1.25 if settings.traits.cache_mark else 1  # for writing to the cache
        tokens = self.of(int(call.tokens_in(attempt)[1] * surcharge), settings.cap(attempt)) or 0
        return tokens + (MOST_SEARCHES * SEARCH_FEE if settings.search else 0)

    def describe(self) -> dict[str, Any] | None:
        if not self.is_known:
            return None
        rates = [round(1000 * (self.of(*tokens) or 0), 6) for tokens in ((1000, 0), (0, 1000))]
        return {
            "usd_per_million": self.given or rates,
            "source": f"{self.catalogue} list" if self.catalogue else "given",
        }

    def _look_up(self, reply: Reply, batch: bool) -> float | None:
        if not self.catalogue:
            return None
        from genai_prices import Usage, calc_price  # slow to import

        cached = {"cache_read_tokens": reply.tokens_cached, "cache_write_tokens": reply.tokens_written}
        context: Any = {"processing": "batch"} if batch else None
        try:
            usage = Usage(input_tokens=reply.tokens_in, output_tokens=reply.tokens_out, **cached)
            return float(calc_price(usage, self.model, provider_id=self.catalogue, price_context=context).total_price)
        except (LookupError, ValueError):  # an unknown model, or counts that contradict each other
            return None


def _parse_price(given: str | Sequence[float]) -> list[float]:
    try:
        rates = [float(rate) for rate in (given.split(",") if isinstance(given, str) else given)]
    except (TypeError, ValueError):
        rates = []
    if len(rates) != 2 or not all(0 <= rate < math.inf for rate in rates):
        raise InputError("--price is IN,OUT in US dollars per million tokens, such as 0.40,1.60.")
    return rates


@dataclass
class Budget:
    """Invariant: spent + reserved <= limit, where each call in flight has reserved its worst case."""

    limit: float
    spent: float = 0
    reserved: float = 0
    excess: float = 0  # the most by which a call has cost more than its supposed worst case
    is_exhausted: bool = False

    def __post_init__(self) -> None:
        if not self.limit >= 0:
            raise InputError("--max-cost cannot be negative.")

    @classmethod
    def of(cls, max_cost: "float | Budget | None") -> "Budget":
        if isinstance(max_cost, Budget):
            return max_cost
        return cls(math.inf if max_cost is None else max_cost)

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def left(self) -> float:
        return self.limit - self.spent - self.reserved - self.excess

    def charge(self, reply: Reply, worst: float) -> None:
        """The call's `worst` case stands in for a cost that the endpoint did not report."""
        known = [cost for cost in (reply.cost_usd, reply.billed_usd) if cost is not None]
        cost = max(known, default=worst)
        self.spent += cost
        self.excess = max(self.excess, cost - worst)

    def exhaust(self, needed: float) -> str:
        self.is_exhausted = True
        return (
            f"The cost limit of ${self.limit:g} is reached: up to ${self.spent:.4f} is spent, "
            f"and the next call could cost up to ${needed + self.excess:.4f}."
        )
