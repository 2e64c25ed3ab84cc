"""A run's name: held while it runs, and true to the replies that go under it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from profbench_utils.client.cache import Cache
from profbench_utils.client.options import Options
from profbench_utils.client.protocol import Settings, digest
from profbench_utils.study.schema import Record
from profbench_utils.study.store import Role, claim_name, runs_with_results


def claimed(path: Path, role: Role, name: str, asked: Record, options: Options) -> AbstractContextManager[None]:
    """A dry run writes nothing, not even a lock."""
    return nullcontext() if options.dry_run else claim_name(path, role, name, asked)


def experiment(role: Role, asked: Record) -> str:
    return digest(role, asked)


def separate_run(path: Path, role: Role, name: str, asked: Record, ways: Iterable[Settings]) -> str | None:
    """The name, if it needs replies of its own: a second name for the same settings is a second experiment."""
    holders = runs_with_results(path, role, asked)
    if name in holders:
        return holders[name].get("run")
    if any("run" not in record for record in holders.values()):
        return name
    with Cache(path, create=False) as cache:  # its results may have been deleted or never saved, and its replies kept
        has_own = any(cache.has_replies(replace(settings, run=name).key) for settings in ways)
        is_taken = cache.owner(experiment(role, asked)) not in (None, name)
    return name if has_own or is_taken else None
