"""One repository on GitHub. Each write first looks whether it is there, so it can be repeated."""

from collections.abc import Sequence
from dataclasses import dataclass

from brain.values import Json
from skills.github.client import Session


@dataclass(frozen=True)
class Project:
    """Every method raises Problem."""

    session: Session
    slug: str  # owner/name

    async def get(self, path: str = "", **params: str | int) -> Json:
        found: Json = await self.session.get(f"/repos/{self.slug}{path}", **params)
        return found

    async def all(self, path: str, key: str = "", **params: str | int) -> list[Json]:
        return [i async for i in self.session.items(f"/repos/{self.slug}{path}", key, **params)]

    async def comment(self, number: int, body: str, marker: str) -> str:
        """Returns its address, as do `review` and `draft_pull`."""
        return await self._post_once(f"/issues/{number}/comments", {"body": body}, marker)

    async def review(
        self, number: int, commit: str, body: str, comments: Sequence[Json], marker: str
    ) -> str:
        """It only comments: approving is a person's act."""
        review = {"commit_id": commit, "event": "COMMENT", "body": body, "comments": comments}
        return await self._post_once(f"/pulls/{number}/reviews", review, marker)

    async def draft_pull(self, branch: str, target: str, title: str, body: str) -> str:
        head = f"{self.slug.partition('/')[0]}:{branch}"
        if opened := await self.all("/pulls", head=head, state="open"):
            return str(opened[0]["html_url"])
        pull = {"head": branch, "base": target, "title": title, "body": body, "draft": True}
        return str((await self._post("/pulls", pull))["html_url"])

    async def label(self, number: int, labels: Sequence[str]) -> None:
        there = {label["name"].lower() for label in (await self.get(f"/issues/{number}"))["labels"]}
        if missing := [label for label in labels if label.lower() not in there]:
            await self._post(f"/issues/{number}/labels", {"labels": missing})

    async def _post_once(self, path: str, content: Json, marker: str) -> str:
        hidden = f"<!-- guanjia:{marker} -->"
        if there := [item for item in await self.all(path) if hidden in (item["body"] or "")]:
            return str(there[0]["html_url"])
        posted = await self._post(path, content | {"body": f"{content['body']}\n\n{hidden}"})
        return str(posted["html_url"])

    async def _post(self, path: str, content: Json) -> Json:
        response = await self.session.request("POST", f"/repos/{self.slug}{path}", json=content)
        posted: Json = response.json()
        return posted
