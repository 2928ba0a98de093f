import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.credentials import Credential, Vault
from brain.people import OWNER_SCOPE, Place
from brain.secrets import Secrets
from brain.words import Problem
from tests.support import MEMBER, context_in

TOKEN = Credential(name="hub", env="GH_TOKEN", value="tok-1234567890", hosts=["API.example.com"])
KUBECONFIG = """\
clusters:
- cluster: {server: "https://cluster.example.com"}
users:
- name: administrator
  user:
    token: abcdef.0123456789
    password: "two words here"
    client-key-data: TFMwdExTMUNSVWRKVGlCU1UwRWdVRkpKVmtGVVJT0==
proxy: http://me:hunter2hunter2@proxy.example.com
"""
KUBE = Credential(name="kube", kind="file", env="KUBECONFIG", value=KUBECONFIG)


def vault_with(home, *credentials, secrets=None):
    vault = Vault(home, secrets or Secrets())
    for credential in credentials:
        vault.add(credential)
    return vault


def cli(home, *arguments, stdin=""):
    program = [sys.executable, "-c", "from bot.cli import main; main()", "credentials"]
    env = {**os.environ, "GUANJIA_HOME": str(home), "GUANJIA_LANGUAGE": "en"}
    return subprocess.run(
        [*program, *arguments], input=stdin, env=env, text=True, capture_output=True, check=False
    )


def test_a_running_bot_sees_and_masks_what_the_command_line_stores(tmp_path):
    secrets = Secrets()
    vault = Vault(tmp_path, secrets)
    cli(tmp_path, "add", "my-api", "--host", "example.com", stdin="\ufefftok-1234567890\r\n")
    vault.refresh()
    assert secrets.mask("a tok-1234567890 b") == "a [secret] b"
    assert (tmp_path / "credentials.json").stat().st_mode & 0o777 == 0o600
    listed = cli(tmp_path, "list", "--json").stdout
    assert "tok-" not in listed and json.loads(listed)[0]["env"] == "MY_API"
    assert cli(tmp_path, "remove", "my-api").returncode == 0
    assert vault.all() == []


def test_a_value_given_as_an_argument_is_refused_and_not_repeated(tmp_path):
    done = cli(tmp_path, "add", "hub", "tok-1234567890")
    assert done.returncode == 2 and "never as an argument" in done.stderr
    assert "tok-" not in done.stdout + done.stderr


def test_the_telling_parts_of_a_value_are_masked_and_plain_words_are_not(tmp_path):
    secrets = Secrets()
    header = Credential(name="h", kind="header", env="H", value="Basic dXNlcjpwdw==", hosts=["a.b"])
    vault_with(tmp_path, KUBE, header, secrets=secrets)
    for part in "abcdef.0123456789", "two words here", "hunter2hunter2", "dXNlcjpwdw":
        assert secrets.mask(part) == "[secret]"
    assert secrets.mask("TFMwdExTMUNSVWRKVGlCU1UwRWdVRkpKVmtGVVJT0==") == "[secret]"
    plain = "administrator at https://cluster.example.com"
    assert secrets.mask(plain) == plain


@pytest.mark.parametrize(
    ("host", "url", "sent"),
    [
        ("api.example.com", "https://API.example.com:443/x", True),
        ("api.example.com", "http://api.example.com/", False),
        ("api.example.com", "https://api.example.com:8443/", False),
        ("api.example.com", "https://api.example.com.evil.test/", False),
        ("api.example.com", "https://api.example.com@evil.test/", False),
        ("*.example.com", "https://a.b.example.com/", True),
        ("*.example.com", "https://badexample.com/", False),
        ("http://nas:8080/ui", "http://nas:8080/api", True),
        ("例子.中国", "https://xn--fsqu00a.xn--fiqs8s/", True),
    ],
)
def test_a_header_goes_only_to_a_bound_origin(host, url, sent):
    credential = Credential(name="a", env="A", value="tok-1234567890", hosts=[host])
    assert credential.headers(url) == ({"Authorization": "Bearer tok-1234567890"} if sent else {})


@given(st.text("abc.-", min_size=1, max_size=6).filter(lambda text: text.strip(".") == text))
def test_no_longer_name_passes_for_a_bound_host(extra):
    extra = extra.replace("..", "")
    for url in f"https://{extra}api.example.com/", f"https://api.example.com{extra}/":
        assert ".." in url or TOKEN.headers(url) == {}


@pytest.mark.parametrize(
    "change",
    [
        {"hosts": ["*"]},
        {"hosts": ["*.com"]},
        {"value": "short"},
        {"value": "two\nlines of text"},
        {"name": "../up"},
        {"scopes": ["everyone"]},
    ],
)
def test_what_could_not_be_kept_safe_is_refused(change):
    with pytest.raises(ValueError, match=r"host|value|name|owner"):
        Credential.model_validate(TOKEN.model_dump() | change)


async def test_a_scope_knows_only_its_own_credentials(tmp_path):
    shared = Credential(name="ci", env="CI", value="ci-1234567890", scopes=["telegram:-5"])
    vault = vault_with(tmp_path, TOKEN, shared)
    group = context_in(tmp_path, MEMBER, Place(chat="telegram:-5", group=True))
    brief = (await vault.brief(group))["credentials"]
    assert "- ci: in $CI" in brief and "hub" not in brief and "123" not in brief
    assert await vault.brief(context_in(tmp_path, MEMBER)) == {}
    with pytest.raises(Problem, match="no credential 'hub'"):
        vault.touch("hub", group)


def test_using_a_credential_asks_and_the_card_names_its_hosts(tmp_path):
    vault, context = vault_with(tmp_path, TOKEN), context_in(tmp_path)
    touch = vault.touch("hub", context)
    assert (touch.permission, touch.target, touch.routine) == ("credential.use", "hub", False)
    assert "api.example.com" in touch.note
    with pytest.raises(Problem, match=r"not sent to https://other\.test"):
        vault.touch("hub", context, "https://other.test/")


def test_a_yes_for_one_use_is_no_yes_for_another(tmp_path):
    vault, context = vault_with(tmp_path, TOKEN), context_in(tmp_path)
    uses = {"url": "https://api.example.com/a"}, {"command": "gh pr list"}
    targets = [vault.touch("hub", context, **use).target for use in uses]
    assert targets == ["hub https://api.example.com", "hub gh pr list"]


def test_a_lent_file_is_private_and_lasts_for_one_command(tmp_path):
    with vault_with(tmp_path, TOKEN, KUBE).lend(["hub", "kube"], OWNER_SCOPE) as loan:
        [path] = loan.files
        assert loan.env == {"GH_TOKEN": TOKEN.value, "KUBECONFIG": str(path)}
        assert (path.read_text(), path.stat().st_mode & 0o777) == (KUBECONFIG, 0o600)
    assert not path.exists()


@pytest.mark.parametrize(("text", "why"), [("{", "not valid JSON"), ('{"version": 2}', "newer")])
async def test_a_damaged_or_newer_file_is_kept_and_fails_only_its_users(tmp_path, text, why):
    (tmp_path / "credentials.json").write_text(text)
    vault = Vault(tmp_path, Secrets())
    assert await vault.brief(context_in(tmp_path)) == {}
    for use in lambda: vault.add(TOKEN), lambda: vault.get("hub", OWNER_SCOPE):
        with pytest.raises(Problem, match=why):
            use()
    assert (tmp_path / "credentials.json").read_text() == text


def test_a_credential_is_not_overwritten_by_accident(tmp_path):
    with pytest.raises(Problem, match="--replace"):
        vault_with(tmp_path, TOKEN, TOKEN)
