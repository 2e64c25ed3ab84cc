"""The one parser for a model's reply, whether recorded or live."""

import re
import unicodedata

# What opens and what closes inline thinking, on a server that runs no reasoning parser.
_THINKING = [
    (r"<(?:\w+[:_])?(?:think|thinking|thought)>", r"</(?:\w+[:_])?(?:think|thinking|thought)>"),
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<\|channel\|>analysis", r"<\|channel\|>final<\|message\|>"),  # gpt-oss, and below without its special tokens
    (r"\Aanalysis(?=(?:We|The|Need|User|Let|I|Yes|No)\b|(?s:.*)assistantfinal)", r"assistantfinal"),
]
_OPENS, _CLOSES = ("|".join(side) for side in zip(*_THINKING, strict=True))
_MARKERS = re.compile(rf"(?=[<◁\[a])(?:({_OPENS})|({_CLOSES}))")  # naming their first characters makes it much quicker
_WRAPPERS = re.compile(
    r"<\|(?:return|end)\|>\s*\Z|<\|(?:START|END)_(?:RESPONSE|TEXT)\|>|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
)
_MENTION = re.compile(r"""(\w |.?[`"'(])\|[ `"'.,;:)]""")

_MEANS_YES = {"yes", "true", "1", "met", "satisfied"}
_DECORATION = re.compile(r"\\boxed|\\text(?:bf)?|</?(?:answer|verdict)>|[*_`#>\"'“”‘’$\[\](){}]")  # noqa: RUF001
_PLAIN = "yes|no|true|false"
_WORD = rf"{_PLAIN}|(?:not |un)?(?:met|satisfied)"
_NOUN = r"answer|verdict|judge?ment|decision|conclusion|assessment|criteri(?:on|a)[ _]?(?:met|status)"
_HENCE = r"(?:so|thus|hence|therefore|overall|in (?:conclusion|summary|short)),? "
_LABEL = (
    rf"(?:^(?:[-+•] )?|(?<=[.!?]) +|, (?={_HENCE}))(?:{_HENCE})?(?:the |my )?"
    rf"(?:(?P<final>final )?(?:{_NOUN})|final(?: evaluation| result)?)(?: is\s*:?|\s*:| [-–—]|$)\s*"
)
# "No doubt" and "No-one" open with the word but give no verdict, so it must end a clause. Nor does "Yes or No".
_CLAUSE_ENDS = (
    rf"(?![\s,]*(?:or|and)?\W*(?:{_WORD})\s*(?:[^\w\s]|$))"
    r"(?= *(?:$|[^\w\s?/-]|-(?!\w))|\s+(?:it|the|this|there|because|since|as)\b)"
)
_ALONE = re.compile(rf"(?P<word>{_WORD}|[01])\s*[.!。]?")
_OPENING = re.compile(rf"(?P<word>{_PLAIN}|(?:un)?met(?= ?[.:-])){_CLAUSE_ENDS}")
_STATED = re.compile(rf"{_LABEL}(?P<word>(?:{_WORD}){_CLAUSE_ENDS}|[01](?=\.?$))", re.MULTILINE)
# Too loose to take a verdict from, but enough to put the opening one in doubt.
_CLAUSE_BEGINS = r"(?:^\W*|[.!?:;=→–—] *| - |\b(?:so|thus|hence|therefore|overall|but|actually|wait),? )"
_OWN_CLAUSE = re.compile(
    rf"(?:{_CLAUSE_BEGINS}|\b(?:(?:{_NOUN}) (?:is|(?:should|must|would) be)|i(?: would|d| must)? (?:say|answer)) )"
    rf"(?P<word>{_WORD}){_CLAUSE_ENDS}|, (?P<last>yes|no)[.!]?$",
    re.MULTILINE,
)
_IN_WORDS = re.compile(
    rf"(?:{_CLAUSE_BEGINS}|, )(?:it|(?:the|this) \w+) (?:is |has |does )?(?P<negated>not |un|fails to |doesnt |isnt )?"
    r"(?:been |fully )?(?:met|meets?|satisf(?:y|ies|ied)|fulfill?(?:s|ed)?)(?: (?:the|this) criterion)?(?:[.!]|$)",
    re.MULTILINE,
)
_MARKED = re.compile(r"<(?:answer|verdict)>|\\boxed")
_JSON_FIELD = re.compile(rf'(?<!\\)"(?:final_)?(?:{_NOUN}|met|satisfied)"\s*:\s*"?(?P<word>{_WORD}|[01])"?\s*[,}}]')
_FIRST_TOKEN = re.compile(rf"(?:{_PLAIN}|[01])\b", re.IGNORECASE)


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
    if not thinking:
        kept.append(text[start:])
    return _WRAPPERS.sub("", "".join(kept)).strip()


def has_thinking(text: str) -> bool:
    """Whether there is inline reasoning. Some models write an empty block when thinking is switched off."""
    unmarked = _WRAPPERS.sub("", _MARKERS.sub("", text)).strip()
    return len(unmarked) > len(strip_thinking(text).strip())


def parse_verdict(reply: str | None) -> bool | None:
    """What the judge concluded: Yes, No, or None when it gives neither or leaves both standing."""
    opening, later = _verdicts(strip_thinking(reply or "", prose=False))
    verdicts = later or opening
    return verdicts.pop() if len(verdicts) == 1 else None


def answers_first(reply: str) -> bool:
    """Whether the reply's first token is its only verdict, so that cutting it off there would lose nothing."""
    opening, later = _verdicts(reply)
    return bool(_FIRST_TOKEN.match(reply) and opening and not later)


def opening_misleads(reply: str) -> bool:
    """Whether the reply's first word, if nothing more were read, would differ from what it concludes."""
    verdict, (opening, _) = parse_verdict(reply), _verdicts(reply)
    return bool(_FIRST_TOKEN.match(reply)) if verdict is None else opening != {verdict}


def _verdicts(reply: str) -> tuple[set[bool], set[bool]]:
    """The verdict that opens the reply, and those that stand after it has said more."""
    text = unicodedata.normalize("NFKC", reply).lower()
    text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    bare = _DECORATION.sub("", _MARKED.sub("\n", text))
    lines = [line.strip() for line in bare.splitlines() if line.strip()]
    if not lines:
        return set(), set()
    first_line, last_line = _ALONE.fullmatch(lines[0]), _ALONE.fullmatch(lines[-1])
    opening = _meanings(first_line or _OPENING.match(lines[0]))
    fields = _meanings(*_JSON_FIELD.finditer(text))
    if fields and text.rstrip("` \r\n").endswith("}"):
        return opening, fields
    plain = "\n".join(lines)
    stated = list(_STATED.finditer(plain))
    conclusions = [found for found in stated if found["final"] or not plain[found.end() :].strip(" .!")]
    if conclusions:
        return opening, _meanings(conclusions[-1])
    if last_line and len(lines) > 1:
        # A lone digit may be a quoted figure, and two lone words may be the choices repeated.
        is_doubtful = first_line or last_line["word"].isdecimal()
        return opening, _meanings(last_line) | (opening if is_doubtful else set())
    in_passing = fields | _meanings(*stated)
    if opening:
        in_passing |= _later_clauses(plain) - opening
    elif stated:
        in_passing |= _later_clauses(plain[stated[-1].start("word") :])
    return opening, in_passing | opening if in_passing else set()


def _later_clauses(text: str) -> set[bool]:
    """The verdicts that stand as a clause of their own."""
    words = {found["word"] or found["last"] for found in _OWN_CLAUSE.finditer(text)}
    if text.startswith(("yes", "no")):  # "True, it names a rate, but" then only concedes a point
        words -= {"true", "false"}
    return {word in _MEANS_YES for word in words} | {not found["negated"] for found in _IN_WORDS.finditer(text)}


def _meanings(*matches: re.Match[str] | None) -> set[bool]:
    return {match["word"] in _MEANS_YES for match in matches if match}
