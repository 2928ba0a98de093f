"""Small makers for tests that call one package directly."""

from brain.context import Agent, Context
from brain.people import Place, Requester, scope_of

OWNER = Requester(id="test:1", name="Owner", role="owner")
APPROVER = Requester(id="test:2", name="Approver", role="approver")
MEMBER = Requester(id="test:3", name="Member", role="member")
DM = Place(chat="test:1")
GROUP = Place(chat="test:-1", group=True)


def context_in(home, requester=OWNER, place=DM, language="en", call="call-1", **agent):
    scope = scope_of(place, requester)
    workspace = home / "workspaces" / scope
    workspace.mkdir(parents=True, exist_ok=True)
    return Context("thread-1", place, scope, Agent(**agent), requester, language, workspace, call)
