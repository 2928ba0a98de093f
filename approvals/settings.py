"""The `approvals` section of the settings."""

from typing import Annotated

from pydantic import AfterValidator, Field

from approvals.names import permission_named
from brain.values import Section


class Hook(Section):
    run: tuple[str, ...] = Field(min_length=1)  # a program and its arguments
    # A pattern: only calls that touch such a permission are shown to it.
    permission: Annotated[str, AfterValidator(permission_named)] = "*"
    timeout_seconds: float = Field(10, gt=0, le=600)


class ApprovalSettings(Section):
    hooks: tuple[Hook, ...] = ()
    guardian: bool = False
    guardian_timeout_seconds: float = Field(90, gt=0, le=600)
