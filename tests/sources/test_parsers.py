import io
import json
import os
import random
import subprocess
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from moorage.model.core.errors import FieldError
from moorage.model.core.images import Image
from moorage.model.core.selectors import Requirement
from moorage.model.core.units import format_time, parse_duration, parse_quantity, parse_time
from moorage.sources.documents import decode_text, parse
from moorage.sources.dumps import Dumps
from moorage.sources.observation import snapshot_of
from moorage.sources.yaml_reader import TextError, read_documents

AS_KUBECTL_READS = {
    "v: {!!merge <<: {a: 1}, b: 2}": {"a": 1, "b": 2},
    "m: &a [1, &a 2]\nv: *a": 2,
    "v: !!binary |\n  aG\n  k=": "hi",
    "v: >\n  no line end\n  here": "no line end here\n",
    "v: |\n  \xa0nor here": "\xa0nor here\n",
    "v: {'\xa0quoted': Prix\xa0:\xa05}": {"\xa0quoted": "Prix\xa0:\xa05"},
}


def read(text):
    return next(read_documents(text))["v"]


@pytest.mark.parametrize(("text", "value"), AS_KUBECTL_READS.items())
def test_yaml_that_is_easily_misread(text, value):
    assert read(text) == value


def test_kubectl_reads_yaml_alike(programs):
    dice = random.Random(1)
    words = ["".join(dice.choices("001789.._+-eExXob", k=dice.randint(1, 6))) for _ in range(3000)]
    for text in [*AS_KUBECTL_READS, "v:\n" + "".join(f"- k: {word}\n" for word in words if word != "-")]:
        done = subprocess.run(
            [programs["kubectl"], "annotate", "--local", "-f", "-", "a=b", "-o", "json"],
            input=f"apiVersion: a.io/v1\nkind: A\nmetadata: {{name: a}}\n{text}".encode(),
            env={"KUBECONFIG": os.devnull},
            capture_output=True,
            check=True,
        )
        assert json.loads(done.stdout, parse_int=float)["v"] == json.loads(json.dumps(read(text)), parse_int=float)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a:\xa01\nb: 2\n", 1, "non-breaking"),
        ("spec:\n  a: 1\n\xa0\xa0replicas: 3\n", 3, "non-breaking"),
        ("a:\n- \u200bb: 1\n", 2, "invisible"),
        ('a: "C:\\Users"\n', 1, "single quotes"),
        ('{\n  // note\n  "a": 1\n}', 2, "comment"),
        ("a: !!binary '!!'", 1, "base64"),
    ],
)
def test_slips_of_pasting_are_named(text, line, words):
    with pytest.raises(TextError) as caught:
        parse(text, "a.yaml")
    assert (caught.value.line, words in caught.value.cause + caught.value.remedy) == (line, True)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_encodings_without_a_mark(encoding):
    assert decode_text("a: Zürich".encode(encoding)) == "a: Zürich"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dump_from_windows_with_an_empty_namespace(encoding):
    pod = {"kind": "Pod", "metadata": {"name": "p", "namespace": ""}, "spec": {"containers": [{"name": "a"}]}}
    found = Dumps()
    found.add(io.BytesIO(json.dumps({"kind": "List", "items": [pod]}, indent=4).encode(encoding)), "dump")
    assert [group["namespace"] for group in snapshot_of("a", found.facts, 0)["spec"]["pods"]] == ["default"]


@given(st.lists(st.sampled_from([*"a1[]{},'\"|#\n\t\xa0", ": ", "- ", "? ", "&x ", "*x ", "<<: ", "!!int ", "---\n"])))
def test_any_yaml_is_read_or_explained_and_its_lines_are_in_the_file(signs):
    text = "".join(signs)
    try:
        found = [document.origin.line(("a", 0)) for document in parse(text, "a.yaml")]
    except TextError as error:
        found = [error.line]
    assert all(1 <= line <= text.count("\n") + 2 for line in found)


@pytest.mark.parametrize(
    ("text", "seconds"), [(".5h", 1800), ("1.m", 60), ("1h0m0s", 3600), ("1500000us", 2), ("2000000000ns", 2)]
)
def test_durations_as_go_writes_them(text, seconds):
    assert parse_duration(text) == seconds


@given(st.text("0159.+-eEKMGimsnhd ,\u0663", max_size=8))
def test_any_text_is_a_quantity_or_a_duration_or_explained(text):
    for parser in (parse_quantity, parse_duration):
        try:
            value = parser(text)
        except FieldError:
            continue
        assert value >= 0
        assert text.isascii()


def test_long_exponents():
    assert [parse_quantity(text) for text in ("1e003", "1e-100")] == [10**6, 1]


@pytest.mark.parametrize("text", ["Gi", "m", ".", "+"])
def test_a_quantity_without_digits_is_refused_though_kubernetes_reads_zero(text):
    with pytest.raises(FieldError, match="not a Kubernetes quantity"):
        parse_quantity(text)


def test_a_decimal_comma_is_named():
    with pytest.raises(FieldError) as caught:
        parse_quantity("1,5Gi")
    assert "dot for decimals" in caught.value.remedy


@example(datetime.min.replace(tzinfo=UTC))
@example(datetime.max.replace(tzinfo=UTC))
@given(st.datetimes(timezones=st.just(UTC)))
def test_any_time_that_is_read_can_be_written_and_read_again(moment):
    seconds = parse_time(moment.isoformat())
    assert parse_time(format_time(seconds)) == seconds


@pytest.mark.parametrize(
    ("label", "matches"), [(str(2**63 - 1), True), (str(2**63), False), ("0" * 30 + "5", True), ("\u0665", False)]
)
def test_selectors_compare_numbers_of_64_bits(label, matches):
    assert Requirement("n", "Gt", ("4",)).matches({"n": label}) == matches


@given(
    st.builds(
        Image,
        st.sampled_from(["", "localhost", "localhost:5000", "a.io", "a.io:443", "[::1]:5000", "Host"]),
        st.from_regex(r"[a-z]{1,3}(/[a-z][._-][a-z]){0,2}", fullmatch=True),
        st.sampled_from(["", "5000", "v1.2-rc_1"]),
        st.sampled_from(["", "sha256:" + "0" * 64]),
    )
)
def test_image_names_come_apart_as_they_were_put_together(image):
    assert Image.parse(str(image)) == image
