"""Runs an inspection's checks side by side. Whatever goes wrong with one is its finding."""

import asyncio
import io
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import assert_never

from approvals.credentials import Credential, Vault
from approvals.paths import expanded
from brain import processes
from brain.digest import digest
from brain.people import Scope
from brain.secrets import Secrets
from brain.storage import write_atomically
from brain.values import Json, id_from
from brain.words import Problem, Words
from skills.github.client import GitHub
from skills.inspections import checks, logs, machine, network, repos
from skills.inspections.checks import Check
from skills.inspections.file import Inspection
from skills.inspections.findings import BLIND, Probe, Reading, State, Symptom, fingerprint, reading
from skills.inspections.life import Observation
from skills.web.http import Http

MAX_AT_ONCE = 16
EVIDENCE_CHARS = 2000
SUMMARY_CHARS = 300

CANNOT = Words("Cannot check: {why}", "无法检查：{why}")
NO_PLUGIN = Words("No plugin has the check {name!r}.", "没有插件提供 {name!r} 检查。")
STUCK = Words("The file system does not answer.", "文件系统没有响应。")
FILE_FAULTS: dict[type, Words] = {
    FileNotFoundError: Words("{path} does not exist.", "{path} 不存在。"),
    PermissionError: Words("No permission to read {path}.", "没有权限读取 {path}。"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checker:
    folder: Path  # where commands run and relative paths start
    http: Http
    github: GitHub
    vault: Vault
    secrets: Secrets
    probes: Mapping[str, Probe] = field(default_factory=dict)
    retry_seconds: float = 1
    _stuck: dict[str, Future[Reading]] = field(default_factory=dict, init=False)

    async def observe(
        self,
        inspection: Inspection,
        state: State,
        scope: Scope,
        keep: Path | None = None,
        run: str = "",
    ) -> list[Observation]:
        """Never raises. Writes nothing, but the whole of any evidence that it cuts into `keep`.

        `run` is the name by which `abandon` finds the commands that it starts.
        """
        self.vault.refresh()
        room = asyncio.Semaphore(MAX_AT_ONCE)

        async def one(check: Check) -> Observation:
            cursor, mark = state.of(check.key).cursor, run and id_from(run, check.key)
            async with room:
                seen = await self._attempt(check, cursor, scope, mark)
                if _worth_a_retry(check, seen):
                    await asyncio.sleep(self.retry_seconds)
                    seen = await self._attempt(check, cursor, scope, mark)
                symptoms = await asyncio.to_thread(
                    lambda: tuple(self._tidy(check, symptom, keep) for symptom in seen.symptoms)
                )
            return check, seen.model_copy(update={"symptoms": symptoms})

        return await asyncio.gather(*map(one, inspection.checks))

    async def abandon(self, inspection: Inspection, run: str) -> None:
        """End the commands of a run that a crash cut short: nothing else keeps their timeout."""
        for check in inspection.checks:
            if check.kind == "command":
                await asyncio.to_thread(processes.end, id_from(run, check.key))

    async def _attempt(self, check: Check, cursor: Json, scope: Scope, mark: str) -> Reading:
        # These keep their own time, and have more to say about running out of it.
        grace = 5 * isinstance(check, checks.UrlCheck | checks.CommandCheck)
        why: Words | str
        evidence = ""
        try:
            async with asyncio.timeout(check.timeout + grace):
                return await self._probe(check, cursor, scope, mark)
        except machine.CannotRun as problem:
            why, evidence = problem.words, problem.evidence
        except Problem as problem:
            why = problem.words
        except TimeoutError:
            why = machine.TIMED_OUT.format(seconds=check.timeout)
        except OSError as error:
            known = error.filename and FILE_FAULTS.get(type(error))
            why = known.format(path=error.filename) if known else str(error)
        except Exception as error:
            log.exception("A %s check failed", check.kind)
            why = f"{type(error).__name__}: {error}"
        return reading(Symptom(summary=CANNOT.format(why=why), subject=BLIND, evidence=evidence))

    async def _probe(self, check: Check, cursor: Json, scope: Scope, mark: str) -> Reading:
        def credential(name: str, url: str) -> Credential | None:
            return self.vault.for_url(name, scope, url) if name else None

        match check:
            case checks.DiskCheck():
                return await self._on_disk(check, lambda path: machine.disk(check, path))
            case checks.MemoryCheck():
                return machine.memory(check)
            case checks.LoadCheck():
                return machine.load(check)
            case checks.CommandCheck():
                with self.vault.lend(check.credential, scope) as loan:
                    return await machine.command(check, self.folder, loan.env, mark)
            case checks.LogCheck():
                return await self._on_disk(check, lambda path: logs.errors(check, path, cursor))
            case checks.TlsCheck():
                return await network.certificate(check, self._path(check.ca) if check.ca else None)
            case checks.HttpCheck():
                key = credential(check.credential, check.url)
                return await network.service(check, self.http, key)
            case checks.PageCheck() | checks.FeedCheck():
                reply = await network.get(check, self.http, credential(check.credential, check.url))
                if check.kind == "feed":
                    return await asyncio.to_thread(network.feed, reply, cursor)
                return await asyncio.to_thread(
                    network.page, check, reply, cursor, self.secrets.scrub
                )
            case checks.CiCheck() | checks.ReviewsCheck() | checks.IssuesCheck():
                key = credential(check.credential, check.api)
                async with self.github.session(key, check.api) as github:
                    if check.kind == "github_ci":
                        return await repos.failing_ci(check, github, cursor)
                    if check.kind == "github_prs":
                        return await repos.waiting_reviews(check, github)
                    return await repos.new_issues(check, github, cursor)
            case checks.PluginCheck():
                if check.use not in self.probes:
                    raise Problem(NO_PLUGIN.format(name=check.use))
                return await self.probes[check.use](check.options, cursor)
            case _:
                assert_never(check)

    async def _on_disk(
        self, check: checks.DiskCheck | checks.LogCheck, probe: Callable[[Path], Reading]
    ) -> Reading:
        """A dead mount holds a thread for ever: never one of the shared pool, and only one."""

        def work() -> None:
            try:
                future.set_result(probe(self._path(check.path)))
            except Exception as error:  # noqa: BLE001 - raised again where it is awaited
                future.set_exception(error)

        if check.key in self._stuck and not self._stuck[check.key].done():
            raise Problem(STUCK)
        future: Future[Reading] = Future()
        future.set_running_or_notify_cancel()
        Thread(target=work, daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._stuck[check.key] = future
            raise

    def _path(self, written: str) -> Path:
        return self.folder / expanded(written)

    def _tidy(self, check: Check, symptom: Symptom, keep: Path | None) -> Symptom:
        """Masks before it cuts, since half of a secret is no longer recognised."""
        whole, place = self.secrets.scrub(symptom.evidence), ""
        data = whole.encode(errors="replace")
        if keep and len(whole) > EVIDENCE_CHARS:
            with suppress(OSError):  # a full disk may be the very finding
                path = keep / f"{fingerprint(check.key, symptom.subject)}.txt"
                write_atomically(path, data)
                place = str(path)
        en, zh = (
            " ".join(self.secrets.scrub(text).split())[:SUMMARY_CHARS]
            for text in (symptom.summary.en, symptom.summary.zh)
        )
        tidied = {
            "summary": Words(en, zh),
            "cause": fingerprint(symptom.cause),
            "evidence": digest(io.BytesIO(data), EVIDENCE_CHARS, place),
            "url": self.secrets.scrub(symptom.url),
        }
        return symptom.model_copy(update=tidied)


def _worth_a_retry(check: Check, seen: Reading) -> bool:
    if isinstance(check, checks.HttpCheck):
        return bool(seen.symptoms)
    return seen.blind and isinstance(check, checks.NetworkCheck)
