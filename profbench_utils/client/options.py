"""The options that every command which calls a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from profbench_utils.client.costs import Budget, Price
from profbench_utils.client.endpoints import Endpoint, clean_url, find_endpoint, traits
from profbench_utils.errors import InputError
from profbench_utils.study.schema import Record


@dataclass
class Options:
    """How to reach a model and what to spend. See docs/endpoints.md."""

    base_url: str | None = None
    api_key_env: str | None = None
    endpoint: str | None = None
    provider: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    price: str | Sequence[float] | None = None
    max_cost: float | Budget | None = None  # several runs can share a Budget
    dry_run: bool = False
    retry_unscored: bool = False
    batch: bool = False
    export_batch: Path | str | None = None
    import_batch: Path | str | None = None

    def __post_init__(self) -> None:
        self.base_url = clean_url(self.base_url) if self.base_url else None
        self.budget = Budget.of(self.max_cost)
        if not all(value is None or value > 0 for value in (self.concurrency, self.timeout)):
            raise InputError("--concurrency and --timeout must be above 0.")
        if sum(map(bool, (self.batch, self.export_batch, self.import_batch))) > 1:
            raise InputError("Choose one of --batch, --export-batch and --import-batch.")

    @property
    def is_offline(self) -> bool:
        return bool(self.export_batch or self.import_batch)

    def address(self, model: str) -> Record:
        """The settings that say who answers."""
        endpoint = self.endpoint or ("vllm" if self.is_offline else None)
        is_elsewhere = endpoint and not self.base_url and endpoint != traits(model).home
        settings = {"model": model, "base_url": self.base_url, "provider": self.provider}
        return settings | ({"endpoint": endpoint} if is_elsewhere else {})

    def find(self, model: str, earlier: Record) -> tuple[Endpoint, Price]:
        """The model's endpoint and price. A price given in the `earlier` record of the same run still holds."""
        endpoint = find_endpoint(model, self.endpoint or None, self.base_url, self.api_key_env or None, self.is_offline)
        if self.batch and not endpoint.batch:
            raise InputError(f"--batch speaks OpenAI's Batch API, which {endpoint.name} does not.")
        known = earlier.get("price") or {}
        applies = known.get("source") == "given" and earlier["settings"].get("model") == model
        price = Price(model, endpoint, self.price or (known["usd_per_million"] if applies else None))
        if self.budget.is_limited and not price.is_known:
            raise InputError(f"--max-cost needs a price, and none is known for {model}. Give --price IN,OUT.")
        return endpoint, price
