import pytest

from moorage.hub.tenancy.grants import Accepted


@pytest.mark.parametrize(
    ("message", "field", "expected"),
    [
        ("it does nothing until a Grant lists the namespace x", {}, False),
        ("no Grant lists the namespace x any more", {}, True),
        ("it does nothing until a Grant lists the namespace x", {"wasGranted": True}, True),
        ("any other words", {"wasGranted": False}, False),
    ],
)
def test_a_status_says_whether_a_rule_was_ever_granted_as_did_one_of_the_first_release(message, field, expected):
    status = {"conditions": [{"type": "Accepted", "status": "False", "message": message}], **field}
    assert (Accepted.of(status, 1).was_granted, Accepted.of({}, 1).was_granted) == (expected, False)
