"""The `playbook` tool, by which a chat starts or resumes a run."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from brain.context import Context
from brain.gate import Touch
from brain.hub import Hub
from brain.tools import Tool
from brain.values import Json, id_from
from brain.words import Problem, Words
from skills.playbooks import AGENT

MAX_RUNNING = 8

STARTED = (
    "Run {run} is under way. It posts its own cards and report here, and you will be told the "
    "outcome. Do not poll it or start it again."
)
ASK = "Nothing was started. Ask the person, and do not guess: {question}"
CROWDED = Words("8 runs are already under way here.", "这里已有 8 个剧本在运行。")


class RunPlaybook(BaseModel):
    """Review, debug (red CI) or rebase a PR, answer or triage issues, profile a repo, or push a
    coding job as a PR. Names and params: pr-review{pr, post, focus}, pr-debug{pr or branch, fix},
    pr-rebase{pr}, issue-answer{issue, post}, issue-triage{post}, repo-profile, repo-rebase,
    job-push{job}. Set post or fix only if asked to. An empty input lists all playbooks and
    repositories. resume is a stopped run's id."""

    name: str = ""
    repo: str = ""
    params: Json = {}
    steps: list[Json] = []
    resume: str = ""


def playbook_tool(home: Path, hub: Hub) -> Tool[RunPlaybook]:
    def touches(call: RunPlaybook, context: Context) -> list[Touch]:
        target = f"{call.name.lower() or call.resume or 'plan'} {call.repo.lower()}".strip()
        return [Touch(permission="playbook.run", target=target, routine=True)]

    async def run(call: RunPlaybook, context: Context) -> str:
        # The steps cost more to import than a start-up can spare.
        from skills.playbooks.choosing import choose, manual
        from skills.playbooks.plan import Unclear
        from skills.playbooks.runs import NO_RUN, Starter, open_run, resume_run

        threads, id = hub.threads, call.resume or id_from(context.call)
        if call.resume:
            row, here = threads.index.find(id), (AGENT, context.scope, context.place.chat)
            if not row or (row.agent, row.scope, row.chat) != here:
                raise Problem(NO_RUN.format(run=id[:40]))
            resume_run(thread := threads.get(id), context.requester)
        elif call.name or call.steps:
            others = (row for row in threads.index.children(context.thread) if row.id != id)
            if sum(row.busy and row.agent == AGENT for row in others) >= MAX_RUNNING:
                raise Problem(CROWDED)
            wanted = home, context.scope, call.name, call.repo, call.params
            try:
                plan = await asyncio.to_thread(choose, *wanted, steps=call.steps)
            except Unclear as unclear:
                return ASK.format(question=unclear)
            who = context.place, context.scope, context.requester, context.language
            thread = open_run(threads, plan, id, Starter(*who, context.thread, context.agent.job))
        else:
            return await asyncio.to_thread(manual, home, context.scope)
        hub.wake(thread)
        await thread.sync()
        return STARTED.format(run=thread.id)

    return Tool("playbook", RunPlaybook, touches, run, rare=True, repeatable=True)
