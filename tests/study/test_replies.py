import pytest

from profbench_utils.study.reply_text import parse_verdict, strip_thinking

YES = ["Yes", "yes", "\u200bYes", "Yes.", "\n\nYes", "**Yes**", "Yes, it gives the", "Yes it does", "True", "1"]
YES += ["Answer: Yes", "The rate is given.\n\nYes", "\uff39\uff45\uff53", "Yes, no errors appear", '{"verdict": "yes"}']
NO = ["**No**", "No - the rate is missing", "false", "0", "No.\n\nThe story is flat.", r"\boxed{No}"]
NO += ["<think>Yes? The unit is off.</think>\nNo", "Yes at first sight</think>No", "◁think▷Yes◁/think▷No"]
NO += ["Yes, at first </think> No"]
NO += ["analysisYes maybe.assistantfinalNo", "<|channel|>analysis<|message|>Yes<|end|><|channel|>final<|message|>No"]
NEITHER = [
    None,
    "",
    "**",
    "The",
    "I cannot tell.",
    "Yesterday's close is used",
    "Note the total",
    "Yes/No",
    "<think>Yes",
]
NEITHER += ["Yes or No", "Yes and no.", "Yes, no.", "No doubt it does", "No-one knows", "1. First", "10", "Yes?"]
NEITHER += ["Yes, at first.\nNo", "analysisYes maybe", "0.5"]


@pytest.mark.parametrize(
    ("reply", "verdict"), [*((r, True) for r in YES), *((r, False) for r in NO), *((r, None) for r in NEITHER)]
)
def test_verdict(reply, verdict):
    assert parse_verdict(reply) is verdict


@pytest.mark.parametrize(
    ("report", "visible"),
    [
        ("<think>NPV could be 42</think>NPV is 17.", "NPV is 17."),
        ("A <think>x</think>B <think>y</think>C", "A B C"),
        ("It uses a <think> tag. Cut before `</think>`.", "It uses a <think> tag. Cut before `</think>`."),
        ("hm, yes.\n</think>\n\nBuy.", "Buy."),
        ("analysisWe need the NPV", ""),
        ("Draft<think>never closed", "Draft"),
        ("  analysis of {0} \\frac{a}{b}\n", "  analysis of {0} \\frac{a}{b}\n"),
    ],
)
def test_thinking_is_removed_and_nothing_else(report, visible):
    assert strip_thinking(report) == visible
