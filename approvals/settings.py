"""The `approvals` section of the settings."""

from pydantic import Field

from brain.values import Section


class Hook(Section):
    run: tuple[str, ...] = Field(min_length=1)  # a program and its arguments
    permission: str = "*"  # a pattern: only calls that touch such a permission are shown to it
    timeout_seconds: float = Field(10, gt=0, le=600)


class ApprovalSettings(Section):
    hooks: tuple[Hook, ...] = ()
    guardian: bool = False
    guardian_timeout_seconds: float = Field(90, gt=0, le=600)
