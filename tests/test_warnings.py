"""The catalogue of warnings is complete, and each is given somewhere."""

import ast
from pathlib import Path
from string import Formatter

import moorage
from moorage.model.core.warnings import ADVICE, Warn

NODES = [node for file in Path(moorage.__file__).parent.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]


def member_of(node):
    return Warn[node.attr] if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "Warn" else None


def test_each_warning_is_given_and_has_advice():
    assert set(filter(None, map(member_of, NODES))) == set(Warn)
    assert ADVICE.keys() == {reason.code for reason in Warn}


def test_each_warning_gets_the_parts_that_its_sentence_names():
    calls = [node for node in NODES if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "about"]
    for call in (call for call in calls if member_of(call.func.value)):
        reason = member_of(call.func.value)
        named = {name for _, name, _, _ in Formatter().parse(reason.sentence) if name}
        assert named - {"subject"} == {keyword.arg for keyword in call.keywords}, reason
        assert call.args or "subject" not in named, reason
