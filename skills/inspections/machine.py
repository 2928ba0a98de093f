"""Checks of a machine: disk, memory, load, and a command here or over SSH."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path

from brain import processes
from brain.words import Problem, Words
from skills.inspections.checks import CommandCheck, DiskCheck, LoadCheck, MemoryCheck
from skills.inspections.findings import Reading, Symptom, gist, reading

NEARLY_FULL_PERCENT = 98  # worth a second report
SSH = ("ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--")

USED = Words("{used:.0f}% used, {free:.1f} GB free.", "已用 {used:.0f}%，剩余 {free:.1f} GB。")
NO_INODES = Words("{used:.0f}% of inodes used.", "inode 已用 {used:.0f}%。")
LOADED = Words("Load {load:.1f} on {cpus} CPUs.", "负载 {load:.1f}（{cpus} 个 CPU）。")
EXITED = Words("Exited with status {code}.", "退出码为 {code}。")
LACKS = Words("The output lacks {text!r}.", "输出里没有 {text!r}。")
ABOVE = Words("{value:g} is above {limit:g}.", "{value:g} 高于 {limit:g}。")
BELOW = Words("{value:g} is below {limit:g}.", "{value:g} 低于 {limit:g}。")
NO_SSH = Words("SSH to {host} failed.", "无法通过 SSH 连接 {host}。")
NOT_RUN = Words("The command is missing or cannot be run.", "命令不存在或无法执行。")
NO_NUMBER = Words("The last line of the output is not a number.", "输出的最后一行不是数字。")
TIMED_OUT = Words("It did not finish in {seconds:g} s.", "{seconds:g} 秒内没有完成。")


class CannotRun(Problem):
    def __init__(self, words: Words, evidence: str) -> None:
        super().__init__(words)
        self.evidence = evidence


def disk(check: DiskCheck, path: Path) -> Reading:
    """Blocks, for ever on a dead mount."""
    stat = os.statvfs(path)
    taken = stat.f_blocks - stat.f_bfree
    used = 100 * taken / ((taken + stat.f_bavail) or 1)  # as df counts it
    inodes = 100 * (stat.f_files - stat.f_ffree) / (stat.f_files or math.inf)
    summary = USED.format(used=used, free=stat.f_bavail * stat.f_frsize / 1e9)
    return reading(
        _too_full("space", used, check.max_percent, summary),
        _too_full("inodes", inodes, check.max_percent, NO_INODES.format(used=inodes)),
        value=round(used, 1),
        unit="%",
    )


def memory(check: MemoryCheck) -> Reading:
    import psutil

    found = psutil.virtual_memory()
    summary = USED.format(used=found.percent, free=found.available / 1e9)
    symptom = _too_full("memory", found.percent, check.max_percent, summary)
    return reading(symptom, value=found.percent, unit="%")


def load(check: LoadCheck) -> Reading:
    average, cpus = os.getloadavg()[1], os.cpu_count() or 1
    symptom = Symptom(summary=LOADED.format(load=average, cpus=cpus))
    return reading(symptom if average / cpus > check.max_per_cpu else None, value=round(average, 2))


def _too_full(subject: str, used: float, limit: float, summary: Words) -> Symptom | None:
    cause = "nearly full" if used >= NEARLY_FULL_PERCENT else ""
    return Symptom(summary=summary, subject=subject, cause=cause) if used >= limit else None


async def command(check: CommandCheck, folder: Path, env: Mapping[str, str], mark: str) -> Reading:
    done = await processes.run(
        [*SSH, check.ssh, check.run] if check.ssh else ["bash", "-c", check.run],
        cwd=folder,
        timeout_seconds=check.timeout,
        env=processes.environment() | dict(env),
        mark=mark,
        errors_apart=True,
    )
    output = f"{done.output.rstrip()}\n{done.errors}".strip()
    if done.timed_out:
        raise CannotRun(TIMED_OUT.format(seconds=check.timeout), output)
    if check.ssh and done.code == 255:
        raise CannotRun(NO_SSH.format(host=check.ssh), output)
    if done.code in (126, 127):
        raise CannotRun(NOT_RUN, output)
    if done.code:
        cause = f"{done.code} " + gist("\n".join(line[:500] for line in output.split("\n")[-200:]))
        return reading(Symptom(summary=EXITED.format(code=done.code), cause=cause, evidence=output))
    if check.contains not in output:
        summary = LACKS.format(text=check.contains)
        return reading(Symptom(summary=summary, cause="content", evidence=output))
    return Reading() if check.min is check.max is None else _measure(check, done.output)


def _measure(check: CommandCheck, output: str) -> Reading:
    last = output.strip().rpartition("\n")[2].strip()
    if not re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d\d?)?%?", last[:100]):
        raise CannotRun(NO_NUMBER, output)
    value, symptom = float(last[:100].removesuffix("%")), None
    if check.max is not None and value > check.max:
        symptom = Symptom(summary=ABOVE.format(value=value, limit=check.max), cause="above")
    elif check.min is not None and value < check.min:
        symptom = Symptom(summary=BELOW.format(value=value, limit=check.min), cause="below")
    return reading(symptom, value=value, unit="%" * last.endswith("%"))
