"""A run's first calls, which find out whether the rest are worth paying for."""

from collections.abc import Iterable
from itertools import zip_longest

from profbench_utils.client.attempts import Attempt
from profbench_utils.client.requests.calls import Call
from profbench_utils.client.requests.profiles import CHECKS, Profile
from profbench_utils.client.sending.engine import Engine
from profbench_utils.client.sending.schedule import by_prefix, dispatch

PROBES = 3  # calls that may fail before any has worked
REFUSED_PROMPTS = 20  # that may be turned away before any is answered
REPLIES_WITHOUT_VERDICT = 20
REPLIES_WITHOUT_THINKING = 10
THINKING_EFFORTS = ("medium", "high", "xhigh", "max")  # at lower ones a model may rightly skip its thinking


async def trial(engine: Engine, profile: Profile) -> None:
    """One call alone, so that a bad key or setting costs next to nothing; then a few at a time, while in doubt."""
    pending = set(engine.ledger.pending(engine.calls))
    # Ordered among all calls, so that a run which is resumed checks the same ones as an unbroken run.
    queue = [call for call in _spread(engine.calls) if call in pending and call.profile is profile]
    size, failed = 1, 0
    while queue and size and not engine.stopped:
        calls, queue = queue[:size], queue[size:]
        await dispatch(engine, calls)
        if len(engine.ledger.refusals) >= REFUSED_PROMPTS:
            engine.stop(engine.ledger.all_refused())
        has_failed = profile.working is None and calls[0] not in engine.ledger.refusals
        if has_failed and (note := calls[0].note) and not engine.stopped:
            failed += 1
            if failed == PROBES or not queue:
                engine.stop(f"No call worked. {note}")
            # Try a prompt as unlike it as can be: the shortest, then the longest.
            queue.sort(key=lambda call: len(call.prefix), reverse=failed > 1)
        if reason := _reason_to_stop(profile, calls):
            engine.stop(reason)
        size = _still_to_try(profile)


def _spread(calls: Iterable[Call]) -> list[Call]:
    """Each report's first call, then each one's second. A file is the likeliest to be refused, so it leads."""
    rounds = zip_longest(*by_prefix(calls))
    return sorted((call for calls in rounds for call in calls if call), key=lambda call: not call.native(Attempt()))


def _still_to_try(profile: Profile) -> int:
    if profile.working is None:
        return 1
    if profile.checks_left:
        return profile.checks_left
    return CHECKS if _lacks_verdicts(profile) or _lacks_thinking(profile) else 0


def _lacks_verdicts(profile: Profile) -> bool:
    return profile.settings.role == "judge" and not profile.has_verdict


def _lacks_thinking(profile: Profile) -> bool:
    return profile.settings.effort in THINKING_EFFORTS and profile.working is not None and not profile.may_think


def _reason_to_stop(profile: Profile, last_calls: list[Call]) -> str | None:
    settings = profile.settings
    if _lacks_verdicts(profile) and profile.replies >= REPLIES_WITHOUT_VERDICT:
        texts = [answer.content for call in last_calls if (answer := call.answer())]
        example = f" One reads: {texts[-1][:300]!r}." if texts else ""
        return (
            f"None of {profile.replies} replies holds a verdict.{example} If that is thinking, give the server a "
            "reasoning parser or allow more --max-tokens; otherwise ask for a last line of Yes or No with --template."
        )
    if _lacks_thinking(profile) and profile.replies >= REPLIES_WITHOUT_THINKING:
        return (
            f"None of {profile.replies} replies shows any thinking, so the endpoint ignores "
            f"--effort {settings.effort}. Leave it out, or send the endpoint's own field with --extra-body."
        )
    if profile.explains and settings.max_tokens and profile.longest_check > settings.max_tokens:
        return (
            f"The judge does not conclude in its first token: it took up to {profile.longest_check:,} tokens. "
            f"--max-tokens {settings.max_tokens} would cut it off; raise that or leave it out."
        )
    return None
