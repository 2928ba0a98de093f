"""The `post_to_group` tool. Only the owner has it, in private, and each post is previewed."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel, Field

from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE, Place
from brain.posts import Markdown, Post
from brain.tools import Result, Tool, ToolSource
from skills.sharing import group_named


class PostToGroup(BaseModel):
    """Post a message to one of the owner's groups. The owner sees a preview first."""

    group: str = Field(description="Its name or address")
    text: str = Field(min_length=1, description="Markdown")


def posting_tools(groups: Callable[[], Mapping[Place, str]]) -> ToolSource:
    def touches(post: PostToGroup, _: Context) -> list[Touch]:
        place, name = group_named(post.group, groups())
        target = f"{name} ({place.chat})"
        return [Touch(permission="chat.post", target=target, shown=post.text, personal=True)]

    async def run(post: PostToGroup, _: Context) -> Result:
        place, _name = group_named(post.group, groups())
        posts = (Post(content=Markdown(text=post.text), to=place),)
        return Result(text="Queued for delivery. The owner is told if it fails.", posts=posts)

    tool = Tool("post_to_group", PostToGroup, touches, run, rare=True, repeatable=True)
    return lambda context: [tool] if context.scope == OWNER_SCOPE and groups() else []
