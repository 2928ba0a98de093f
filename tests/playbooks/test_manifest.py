import json

import pytest

from brain.people import Scope
from brain.words import Problem
from skills.repos.manifest import Forge, Manifest, PushPolicy, Registry


def test_a_manifest_is_added_once_and_pushes_nothing_by_default(tmp_path):
    registry = Registry(tmp_path)
    added = registry.add("Shop", Manifest(path=tmp_path, forge=Forge(repo="acme/shop")))
    assert registry.get("shop") == added
    assert not added.manifest.push.allow
    with pytest.raises(Problem, match="exists"):
        registry.add("shop", Manifest(path=tmp_path))
    with pytest.raises(Problem, match="cannot name"):
        registry.add("../shop", Manifest(path=tmp_path))


def test_a_chat_sees_only_what_is_shared_with_it(tmp_path):
    registry, group = Registry(tmp_path), Scope("group-feishu-oc_1")
    registry.add("open", Manifest(path=tmp_path, shared_with=("feishu:oc_1",)))
    registry.add("private", Manifest(path=tmp_path))
    assert [repo.name for repo in registry.all(group)] == ["open"]
    with pytest.raises(Problem, match=r"Known: open\."):
        registry.get("private", group)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": 2}, "newer"),
        ({"push": {"protect": []}}, "Did you mean protected"),
        ({"push": {"protected": ["main，dev"]}}, "each pattern by itself"),
        ({"ci": {"kind": "Buildkite"}}, "needs a pipeline"),
        ({"path": "shop"}, "whole path"),
        ({"path": "~no-such-user/shop"}, "whole path"),
    ],
)
def test_a_damaged_manifest_names_its_fault_and_spares_the_others(tmp_path, fields, cause):
    registry = Registry(tmp_path)
    registry.add("good", Manifest(path=tmp_path))
    bad = registry.add("bad", Manifest(path=tmp_path))
    (bad.folder / "manifest.json").write_text(json.dumps({"path": "/srv", **fields}))
    assert [repo.name for repo in registry.all()] == ["good"]
    with pytest.raises(Problem, match=cause):
        registry.get("bad")


def test_patterns_cover_folders_depths_and_letter_case():
    policy = PushPolicy()
    assert all(map(policy.protects, ["main", "Main", "release/1.2", "release-3"]))
    assert not any(map(policy.protects, ["fix/main", "maintenance"]))
    assert all(map(policy.forbids, [".github/workflows/ci.yml", "docs/codeowners", "a/b.pem"]))
    assert not any(map(policy.forbids, ["src/env.py", ".github/README.md", ".env.example"]))
