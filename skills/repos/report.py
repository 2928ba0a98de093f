"""What the owner is told about repositories, at the terminal and in a chat alike."""

from brain.words import Language, Problem, Words
from skills.repos.manifest import Registry, Repo
from skills.repos.profile import draft_of, facts_of, line_of, outline, profile_of
from skills.repos.review import read_review

NONE = Words(
    "No repository is registered. Add one with `guanjia repo add PATH`.",
    "还没有登记仓库，可用 `guanjia repo add 路径` 添加。",
)
ADDED = Words(
    "Added {name}. Pushing is off; that, the forge and the test command are set in {manifest}.",
    "已添加 {name}。推送默认关闭；推送、代码托管平台和测试命令都在 {manifest} 里设置。",
)
ACCEPTED = Words("Accepted {count} fact(s).", "已确认 {count} 条。")
UPDATED = Words("The clone is up to date.", "克隆已是最新。")
NOT_OURS = Words(
    "That is your own checkout, which guanjia never changes.",
    "这是你自己的工作目录，guanjia 不会改动它。",
)
NO_FACTS = Words(
    "No facts yet. The repo-profile playbook drafts them.",
    "还没有画像，可运行 repo-profile 剧本生成。",
)
DRAFT = Words(
    "Draft {id}, unused until `guanjia repo accept {name}`:",
    "草稿 {id}，运行 `guanjia repo accept {name}` 后才生效：",
)
STALE = {
    "": Words("", ""),
    "evidence": Words(" (stale: its evidence is gone)", "（已过时：依据已不存在）"),
    "drift": Words(" (stale: the module has changed much)", "（已过时：模块变动较大）"),
    "age": Words(" (stale: not confirmed for long)", "（已过时：长期未确认）"),
}


def listed(registry: Registry, language: Language) -> list[str]:
    lines = []
    for name in registry.names():
        try:
            lines.append(f"{name}  {registry.get(name).manifest.path}")
        except Problem as problem:
            lines.append(f"{name}  {problem.words[language]}")
    return lines or [NONE[language]]


def added(repo: Repo) -> Words:
    return ADDED.format(name=repo.name, manifest=repo.folder / "manifest.json")


async def shown(repo: Repo, language: Language) -> str:
    """The whole profile. A mistake in `review.md` is raised here, before a review meets it."""
    read_review(repo)
    profile, draft = await profile_of(repo), draft_of(repo)
    lines = list(outline(repo, profile.fingerprint, language))
    lines += (line_of(fact) + STALE[fact.stale][language] for fact in profile.facts)
    lines += (why[language] for why in facts_of(repo).broken())
    if draft:
        lines += DRAFT.format(id=draft.id, name=repo.name)[language], draft.text(language)
    elif not profile.facts:
        lines.append(NO_FACTS[language])
    return "\n".join(lines)
