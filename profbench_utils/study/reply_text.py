"""The one parser for a model's reply, whether recorded or live."""

import re
import unicodedata

_OPENS = r"<think>|<thinking>|◁think▷|\[THINK\]|<\|channel\|>analysis"
_CLOSES = r"</think>|</thinking>|◁/think▷|\[/THINK\]|<\|channel\|>final<\|message\|>|assistantfinal"
_MARKERS = re.compile(
    rf"({_OPENS}|\Aanalysis(?=(?:We|The|Need|User|Let|I|Yes|No)\b|(?s:.*)assistantfinal))|({_CLOSES})"
)
_MENTION = re.compile(r"""(\w |.?[`"'(])\|[ `"'.,;:)]""")
_END_OF_TURN = re.compile(r"<\|(?:return|end)\|>\s*\Z")

_DECORATION = re.compile(r"\\boxed|\\text(?:bf)?|</?answer>|[*_`#>\"'“”‘’$\[\](){}]")  # noqa: RUF001
_LEAD_IN = r"(?:(?:the |my )?(?:final )?(?:answer|verdict)(?: is\s*:?|\s*:)\s*)?"
_WORD = r"(yes|no|true|false)"
_ALONE = re.compile(rf"{_LEAD_IN}(?:{_WORD}|([01]))\s*[.!。]?")
# "No doubt" and "No-one" open with the word but give no verdict, so it must end a clause.
_OPENING = re.compile(
    rf"{_LEAD_IN}{_WORD}(?![\s,]*(?:or|and)?\W*(?:yes|no|true|false)\s*(?:[^\w\s]|$))"
    r"(?=\s*(?:[^\w\s?/-]|-(?!\w))|\s+(?:it|the|this|there|because|since|as)\b)"
)
_MEANS_YES = {"yes", "true", "1"}


def strip_thinking(text: str, prose: bool = True) -> str:
    """The text without inline reasoning. A block that never closes takes the rest with it.

    `prose` can mention a tag: one that stands inside a sentence, like a word, is then left alone.
    """
    kept: list[str] = []
    start, thinking = 0, False
    for marker in _MARKERS.finditer(text):
        if not thinking:
            around = text[max(0, marker.start() - 2) : marker.start()] + "|" + text[marker.end() : marker.end() + 1]
            if prose and _MENTION.fullmatch(around):
                continue
            # A closing tag alone ends a block that the prompt's template opened.
            kept = [*kept, text[start : marker.start()]] if marker[1] else []
        start, thinking = marker.end(), bool(marker[1])
    if start == 0:
        return text
    return _END_OF_TURN.sub("", "".join(kept) + ("" if thinking else text[start:])).strip()


def parse_verdict(reply: str | None) -> bool | None:
    """Yes, No, or None when the reply gives neither or both.

    The verdict is a whole word that opens the reply or stands alone on its last line.
    """
    text = unicodedata.normalize("NFKC", strip_thinking(reply or "", prose=False)).lower()
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    lines = [line.strip() for line in _DECORATION.sub("", visible).splitlines() if line.strip()]
    if not lines:
        return None
    matches = [_ALONE.fullmatch(lines[0]) or _OPENING.match(lines[0]), _ALONE.fullmatch(lines[-1])]
    verdicts = {match[match.lastindex or 0] in _MEANS_YES for match in matches if match}
    return verdicts.pop() if len(verdicts) == 1 else None
