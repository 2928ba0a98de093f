import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from brain.frontmatter import split_frontmatter
from brain.words import Problem

BITS = ["a: ", "B-c:", "\n", "\r\n", "  ", "\t", "- ", "? ", "---", "...", "%YAML 1.1", "no", "字"]
BITS += ["&x ", "*x", "!!int ", "!<%ff> ", "|", ">-", '"\\U0011ffff"', '"\\ud800"', "<<: ", "😀"]
BITS += [*"[]{},#'\"\\“：\0\x85\xa0\u2028\ufeff\ufffe"]
TEXTS = st.lists(st.sampled_from(BITS), max_size=12).map("".join)
WORDS = st.text("aZ0 :#-[{'\"\\*&\n字😀") | st.sampled_from(["no", "1.10", "22:00", "~", "010"])
FIELDS = st.dictionaries(st.text("ab_", min_size=1, max_size=5), WORDS | st.lists(WORDS))


@settings(max_examples=300)
@given(TEXTS, st.sampled_from(["", "a: "]), st.booleans())
def test_any_head_gives_fields_of_text_or_a_problem(head, key, required):
    with suppress(Problem):
        fields, body = split_frontmatter(f"---\n{key}{head}\n---\nbody", "f", required=required)
        assert body.endswith("body")
        assert json.loads(json.dumps(fields, ensure_ascii=False).encode()) == fields


@given(FIELDS, TEXTS, st.sampled_from(["\n", "\r\n"]))
def test_fields_and_body_are_read_as_written(fields, body, end):
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    text = end.join(["---", *lines, "---", body])
    assert split_frontmatter(text, "f") == (fields, body.strip())
