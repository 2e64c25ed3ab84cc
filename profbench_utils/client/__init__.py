"""Calls to models, the cache of their replies, and their cost. The rest of the package uses only these names."""

from profbench_utils.client import signals
from profbench_utils.client.attempts import Attempt
from profbench_utils.client.client import Client
from profbench_utils.client.options import REMOTE, Options, UnknownPrice
from profbench_utils.client.requests.calls import Call
from profbench_utils.client.requests.departures import MISLEADS
from profbench_utils.client.requests.documents import task_documents
from profbench_utils.client.requests.settings import EFFORTS
from profbench_utils.client.summary import INTERRUPTED, Summary

__all__ = [
    "EFFORTS",
    "INTERRUPTED",
    "MISLEADS",
    "REMOTE",
    "Attempt",
    "Call",
    "Client",
    "Options",
    "Summary",
    "UnknownPrice",
    "signals",
    "task_documents",
]
