"""What can be shown in a chat, in no platform's terms: text, files and cards."""

from typing import Annotated, Literal

from pydantic import Field

from brain.people import Place
from brain.values import Frozen


class Markdown(Frozen):
    """Formatted text. Channels see to it that it cannot mention anyone or load anything."""

    type: Literal["markdown"] = "markdown"
    text: str


class Plain(Frozen):
    """Text shown letter for letter."""

    type: Literal["plain"] = "plain"
    text: str


class Code(Frozen):
    """Text shown letter for letter, in fixed width. Delivery attaches a long one as a file."""

    type: Literal["code"] = "code"
    text: str
    syntax: str = ""


class Chart(Frozen):
    type: Literal["chart"] = "chart"
    title: str
    points: tuple[tuple[str, float], ...]  # label and value, oldest first


Part = Annotated[Markdown | Plain | Code | Chart, Field(discriminator="type")]


class Button(Frozen):
    id: str = Field(pattern=r"^[\w-]{1,20}$")  # short: it travels in a platform's callback data
    label: str
    style: Literal["default", "primary", "danger"] = "default"


class Card(Frozen):
    """Posting a card whose id the thread has shown before updates every copy in place."""

    type: Literal["card"] = "card"
    id: str = Field(pattern=r"^[\w-]{1,20}$")
    kind: str  # names who handles its presses
    title: str
    tone: Literal["info", "success", "warning", "danger"] = "info"
    parts: tuple[Part, ...] = ()
    buttons: tuple[Button, ...] = ()
    data: dict[str, str] = Field(default_factory=dict)  # for the handler; never shown
    live: bool = False  # an update will follow; without this or buttons the card is final

    @property
    def text(self) -> str:
        """All that it says, for where cards cannot be shown."""
        said = (part.title if isinstance(part, Chart) else part.text for part in self.parts)
        return "\n".join([self.title, *said])


class File(Frozen):
    type: Literal["file"] = "file"
    name: str
    blob: str  # a copy made when it was posted, so later changes to the original do not matter


Content = Annotated[Markdown | Plain | File | Card, Field(discriminator="type")]


class Post(Frozen):
    content: Content
    to: Place | None = None  # by default, the thread's own place
