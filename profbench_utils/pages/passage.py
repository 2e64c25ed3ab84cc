"""The passage of a report whose wording is closest to a criterion's."""

import math
import re
from collections import Counter

_SENTENCE = re.compile(r"\S.{0,600}?(?:[.!?](?=\s)|。|$)|\S.{0,600}", re.MULTILINE)
_TERM = re.compile(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u9fff]+")  # Chinese and Japanese have no spaces
_FILLERS = re.compile(r"an?|and|are|as|at|be|by|for|from|in|is|it|its|of|on|or|that|the|this|to|was|with")
_STEM = 5
_USUAL_TERMS = 40  # a longer passage shares more by luck


def _terms(text: str) -> set[str]:
    words = (word for word in _TERM.findall(text.lower()) if not _FILLERS.fullmatch(word))
    return {word.replace(",", "") if word[0].isdigit() else word[:_STEM] for word in words}


def best_passage(criterion: str, report: str) -> tuple[int, int] | None:
    """The span of the sentence that shares most words and numbers, the rarer in the report the better."""
    wanted = _terms(criterion)
    sentences = {match.span(): _terms(match[0]) for match in _SENTENCE.finditer(report)}
    counts = Counter(term for terms in sentences.values() for term in terms & wanted)

    def closeness(span: tuple[int, int]) -> float:
        terms = sentences[span]
        shared = math.fsum(math.log(1 + len(sentences) / counts[term]) for term in terms & wanted)
        return shared / (_USUAL_TERMS + len(terms))

    return max(sentences, key=closeness) if counts else None
