"""What is known about particular programs: which run others, and which take a subcommand.

None of it makes a command safe. It lets a deny see further, and keeps Always narrow.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Marks within a word, before text that the shell replaces: with file names, or with anything.
GLOB, UNKNOWN = "\x01", "\x02"

Argv = tuple[str, ...]


class Options(NamedTuple):
    """How to get past a program's own arguments."""

    short: str = ""  # letters that take a value
    long: str = ""  # names that take a value
    operands: int = 0


class Runs(NamedTuple):
    """What a command runs in its turn: words, a shell line, or (None) code that is not in sight."""

    what: Argv | str | None
    named_by: int = 0  # how many of the outer command's words it takes to name it


_UV = Options("pw", "with python project directory package extra group env-file from index")
_WRAPPERS = {
    **dict.fromkeys(("builtin", "busybox", "toybox", "command", "nohup", "setsid"), Options()),
    **dict.fromkeys(("coproc", "unbuffer", "chronic", "fakeroot", "torsocks"), Options()),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "bundle exec", "pnpm exec"), Options()),
    **dict.fromkeys(("uv run", "uvx"), _UV),
    **dict.fromkeys(("npx", "npm exec"), Options("pw", "package workspace")),
    "caffeinate": Options("tw"),
    "chroot": Options("", "userspec groups", 1),
    "chrt": Options("TPD", "", 1),
    "conda run": Options("np", "name prefix cwd"),
    "doas": Options("uCa"),
    "env": Options("uCSaP", "unset chdir split-string argv0"),
    "exec": Options("a"),
    "flock": Options("wE", "timeout wait conflict-exit-code", 1),
    "ionice": Options("cn", "class classdata"),
    "ltrace": Options("aelnopsu", "output"),
    "nice": Options("n", "adjustment"),
    "nsenter": Options("tSG", "target setuid setgid"),
    "parallel": Options("jnNIaS", "jobs max-args"),
    "pkexec": Options("", "user"),
    "proxychains": Options("f"),
    "runuser": Options("ugG", "user group"),
    "stdbuf": Options("ioe", "input output error"),
    "strace": Options("abeEIoOpPsSuUX", "output"),
    "sudo": Options("ugCDhpRrTtU", "user group chdir host prompt chroot role type close-from"),
    "systemd-run": Options("upEMH", "unit property setenv uid gid"),
    "taskset": Options("", "", 1),
    "time": Options("fo", "format output"),
    "timeout": Options("sk", "signal kill-after", 1),
    "unshare": Options("RwSG", "root wd setuid setgid"),
    "watch": Options("nq", "interval equexit"),
    "xargs": Options("adEILnPs", "arg-file delimiter max-args max-procs max-chars"),
}
_BEFORE_SUBCOMMAND = {
    "git": Options("Cc", "git-dir work-tree namespace config-env"),
    "docker": Options("Hcl", "host context config log-level"),
    "kubectl": Options("nsv", "namespace context kubeconfig cluster user server as"),
    "helm": Options("n", "namespace kube-context kubeconfig"),
    "npm": Options("wC", "prefix workspace registry"),
    "systemctl": Options("HMtp", "host machine type property"),
}
_SHELL = re.compile(r"(ba|da|z|k|mk|a|c|tc|fi|rba)?sh")
_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|ruby|perl|php|lua|rscript)[\d.]*")
# These change what later words mean, or evaluate their arguments.
_REWIRING = frozenset({"alias", "hash", "enable", "shopt", "let", "mapfile", "readarray", "fc"})
_DECLARING = frozenset({"export", "declare", "typeset", "local", "readonly", "unset", "getopts"})

# Whatever their arguments, these neither run the workspace's code nor destroy its files.
_MILD = re.compile(
    r"(ls|cat|head|tail|wc|grep|echo|pwd|cd|mkdir|touch|diff|stat|du|cut|tr|jq"
    r"|git (add|commit|status|diff|log|show|blame)) "
)
# These run the project's own code, and their further arguments only say which part.
_CHECKS = re.compile(
    r"((uv|poetry) run |python[\d.]* -m )?(pytest|unittest|mypy|ruff (check|format)|black) "
    r"|(tsc|eslint|prettier|jest|vitest|(cargo|go) (build|test|check|clippy|fmt|vet)) "
    r"|(npm|pnpm|yarn|bun) (test|run \w[\w:.-]*) "
)
_RUNNERS = re.compile(r"make|just|npm|pnpm|yarn|bun|deno|tox|nox|cargo|go|[gm]?awk|sed|source|\.")
# What these take orders from although the line does not name it.
_LOADS = {
    "make": "Makefile makefile GNUmakefile",
    "just": "justfile Justfile .justfile",
    "npm|npx|pnpm|yarn|bun": "package.json .npmrc .yarnrc .yarnrc.yml",
    r"pip[\d.]*|uv|poetry|tox|pytest": "pyproject.toml setup.py tox.ini conftest.py",
    "cargo": "Cargo.toml build.rs .cargo/config.toml",
    "docker(-compose)?": f"Dockerfile {GLOB}*compose*.y*ml",
    "git": f".git/config .git/hooks/{GLOB}*[!l]?",  # but for *.sample
}


def unmarked(word: str) -> str:
    return word.replace(GLOB, "").replace(UNKNOWN, "")


def program(words: Argv) -> str:
    """Without its folder, and in small letters since some file systems ignore case."""
    return unmarked(words[0]).rpartition("/")[2].lower() if words else ""


def plainly(words: Argv) -> Argv:
    """`/usr/bin/git -C x push` as `git push`."""
    name = program(words)
    start = _past(words, 1, _BEFORE_SUBCOMMAND[name]) if name in _BEFORE_SUBCOMMAND else 1
    return (name, *words[start:])


def sets_quietly(name: str) -> bool:
    """By convention only the script itself reads a variable in small letters."""
    return bool(re.fullmatch(r"[a-z_][a-z\d_]*", name)) and not name.endswith("_proxy")


def inner(words: Argv) -> Iterator[Runs]:
    name, rest = program(words), words[1:]
    wrapper = next((w for w in (" ".join((name, *rest[:1])), name) if w in _WRAPPERS), None)
    if wrapper:
        yield from _wrapped(words, wrapper)
    elif is_shell(words):
        start = _past(words, 1, Options("oO", "rcfile init-file"), signs="-+")
        flags = "".join(word for word in words[1:start] if not word.startswith("--"))
        if "c" in flags and start < len(words):
            yield Runs(words[start], start + 1)
        elif "s" in flags or _reads_stdin(words[start:], rest):
            yield Runs(None)
    elif _INTERPRETER.fullmatch(name) or name in ("source", "."):
        if _reads_stdin(words[_past(words, 1, Options("WX")) :], rest):
            yield Runs(None)
    elif name in ("eval", "trap"):
        code = rest[1:] if rest[:1] == ("--",) else rest
        yield Runs(" ".join(code if name == "eval" else code[:1]), len(words))
    elif name in ("su", "sg", "script"):
        yield Runs(_value(rest, "c", "command"), len(words))
    elif name in ("find", "fd"):
        yield from _found(words)
    elif name == "git":
        settings = words[1 : _past(words, 1, _BEFORE_SUBCOMMAND[name])]
        if any(word.startswith(("-c", "--config-env", "--exec-path=")) for word in settings):
            yield Runs(None)  # a pager, an alias or a helper may be any program
            yield from (Runs(word.partition("=!")[2], len(words)) for word in settings)
    elif name == "read":
        if not all(word.startswith("-") or sets_quietly(word) for word in rest):
            yield Runs(None)
    elif name in _REWIRING | _DECLARING or (
        name in ("printf", "test", "[", "wait") and _assigns(name, rest)
    ):
        yield Runs(None)


def is_shell(words: Argv) -> bool:
    return bool(_SHELL.fullmatch(program(words)))


def is_mild(words: Argv) -> bool:
    return bool(_MILD.match(_spaced(words))) and not any(w.startswith("--output") for w in words)


def runs_code(words: Argv) -> bool:
    """Whether what it does is written somewhere else: in a script, a recipe or an argument."""
    name = program(words)
    kinds = _SHELL, _INTERPRETER, _RUNNERS
    known = any(kind.fullmatch(name) for kind in kinds) or _CHECKS.match(_spaced(words))
    return bool(known or "/" in "".join(words[:1]) or any(inner(words)))


def loads(words: Argv) -> list[str]:
    named = (files for names, files in _LOADS.items() if re.fullmatch(names, program(words)))
    return next(named, "").split()


def imports(words: Argv) -> list[str]:
    """Python looks beside its script first, where a new json.py would run in place of the real."""
    if not re.fullmatch(r"python[\d.]*|.*\.py", program(words)):
        return []
    script = next((word for word in words if word.endswith(".py")), "")
    folder = "" if words[1:2] in (("-m",), ("-c",)) else script[: script.rfind("/") + 1]
    return [f"{folder}{GLOB}*.py", f"{folder}{GLOB}*/__init__.py"]


def stem(words: Argv) -> Argv:
    """The words that say what is done, where the rest only says to what; else none."""
    if program(words) in ("mkdir", "touch") or any("*" in word for word in words):
        return ()  # here the arguments are the point
    if known := _MILD.match(_spaced(words)) or _CHECKS.match(_spaced(words)):
        return words[: known[0].count(" ")]
    if any(inner(words)) or not words:
        return ()
    if is_shell(words) or _INTERPRETER.fullmatch(program(words)):
        size = 2 if words[1:] and re.fullmatch(r"[\w./][\w./ -]*\.\w+", words[1]) else 0
    else:
        size = 1 if re.fullmatch(r"\w?[\w./-]*/[\w.-]+\.(sh|py|js|rb|pl)", words[0]) else 0
    while size and words[size:] and re.fullmatch(r"[A-Za-z][A-Za-z_:-]*", words[size]):
        size += 1  # a script's own subcommand, as in `manage.py migrate`
    return words[:size]


def _spaced(words: Argv) -> str:
    return "".join(word.replace(" ", "\0") + " " for word in words[:6])


def _past(words: Argv, at: int, options: Options, signs: str = "-") -> int:
    """The index of the first word from `at` that is no option and no option's value."""
    while at < len(words) and words[at].startswith(tuple(signs)):
        word, at = words[at], at + 1
        if word == "--":
            break
        if word.startswith("--"):
            at += any(name.startswith(word[2:]) for name in options.long.split())
        else:
            valued = next((i for i, letter in enumerate(word) if letter in options.short), None)
            at += valued == len(word) - 1
    return min(at, len(words))


def _value(words: Sequence[str], short: str, long: str) -> str | None:
    for word, following in zip(words, (*words[1:], ""), strict=False):
        if found := re.fullmatch(rf"(?:--{long}=?|-[a-z]*?{short})(.*)", word, re.S):
            return found[1] or following
    return None


def _wrapped(words: Argv, wrapper: str) -> Iterator[Runs]:
    options = _WRAPPERS[wrapper]
    start = _past(words, len(wrapper.split()), options) + options.operands
    while words[start:] and re.match(r"[^/=]+=|--$", words[start]):
        start += 1
    own, command = words[1:start], words[start:]
    if wrapper == "command" and {"-v", "-V"} & set(own):
        return
    if any(GLOB in word or UNKNOWN in word or re.match(r"[^-/=]+=", word) for word in own):
        yield Runs(None)  # the command may start elsewhere, or run in a changed environment
    if wrapper == "env" and (line := _value(own, "S", "split-string")):
        yield Runs(None)
        yield Runs(" ".join((line, *command)), len(words))
    elif wrapper in ("flock", "runuser", "npx") and {"-c", "--command"} & {*own, *command[:1]}:
        yield Runs(_value(words[1:], "c", "command"), len(words))
    elif wrapper == "watch":
        yield Runs(" ".join(command), len(words))
    elif wrapper == "parallel":
        yield Runs(" ".join(command) + f" {UNKNOWN}" if command else None, len(words))
    elif wrapper == "xargs" and command:
        slot = _value(own, "I", "replace") or "{}"
        yield Runs((*(word.replace(slot, UNKNOWN + slot) for word in command), UNKNOWN), start + 1)
    elif command:
        yield Runs(command, start + 1)
    elif wrapper in ("sudo", "doas", "chroot", "unshare", "nsenter", "pkexec", "runuser"):
        yield Runs(None)  # with no command these start a shell


def _found(words: Argv) -> Iterator[Runs]:
    starts = ("-exec", "-execdir", "-ok", "-okdir", "-x", "-X", "--exec", "--exec-batch")
    if any(UNKNOWN in word for word in words):
        yield Runs(None)
    start = 0
    for at, word in enumerate((*words, ";")):
        if not start and word in starts:
            start = at + 1
        elif start and (word == ";" or (word == "+" and words[at - 1] == "{}")):
            yield Runs(tuple(w.replace("{}", UNKNOWN + "{}") for w in words[start:at]), start + 1)
            start = 0


def _reads_stdin(operands: Argv, arguments: Argv) -> bool:
    if arguments in (("--version",), ("--help",), ("-V",)):
        return False
    script = operands[0] if operands else "/dev/stdin"
    hidden = script.startswith(("/dev/", "/proc/")) or UNKNOWN in script
    return hidden or "-" in arguments[: len(arguments) - len(operands)]


def _assigns(name: str, arguments: Argv) -> bool:
    """`printf -v PATH` sets a variable, and `test -v 'a[$(x)]'` evaluates the subscript."""
    if name == "printf":
        return "".join(arguments[:1]).startswith(("-v", UNKNOWN, GLOB))
    return any(word in ("-v", "-p") or "[" in word for word in arguments)
