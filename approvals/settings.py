"""The `approvals` section of the settings."""

from brain.values import Section


class ApprovalSettings(Section):
    pass
