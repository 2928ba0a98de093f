"""The `post_to_group` tool. Only the owner has it, in private, and each post is previewed."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel, Field

from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE, Place
from brain.posts import Markdown, Post
from brain.tools import Result, Tool, ToolSource


class PostToGroup(BaseModel):
    """Post a message to one of the owner's groups. The owner sees a preview first."""

    group: str = Field(description="Its name or address")
    text: str = Field(min_length=1, description="Markdown")


def posting_tools(groups: Callable[[], Mapping[Place, str]]) -> ToolSource:
    def find(wanted: str) -> tuple[Place, str]:
        known, word = groups().items(), wanted.strip().casefold()
        exact = [(p, name) for p, name in known if word in (name.casefold(), p.chat.casefold())]
        found = exact or [(p, name) for p, name in known if word in name.casefold()]
        if len(found) != 1:
            choices = "; ".join(f"{name[:60]!r} ({p.chat})" for p, name in found or known)
            raise ValueError(
                f"Name exactly one of the enabled groups: {choices or 'there are none'}"
            )
        return found[0]

    def touches(post: PostToGroup, _: Context) -> list[Touch]:
        place, name = find(post.group)
        target = f"{name} ({place.chat})"
        return [Touch(permission="chat.post", target=target, shown=post.text, personal=True)]

    async def run(post: PostToGroup, _: Context) -> Result:
        place, _name = find(post.group)
        posts = (Post(content=Markdown(text=post.text), to=place),)
        return Result(text="Queued for delivery. The owner is told if it fails.", posts=posts)

    tool = Tool("post_to_group", PostToGroup, touches, run, rare=True, repeatable=True)
    return lambda context: [tool] if context.scope == OWNER_SCOPE and groups() else []
