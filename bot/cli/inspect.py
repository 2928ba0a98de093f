"""`guanjia inspect`."""

import typer

from bot.cli.common import (
    BLOCKED,
    FAILED,
    AsJson,
    either,
    language,
    print_json,
    setting_up,
    wrong_usage,
)

app = typer.Typer()


@app.command(
    help=either("Run an inspection now and print its report.", "立即运行一项巡检并打印报告。")
)
def inspect(name: str, as_json: AsJson = False) -> None:
    import asyncio

    from approvals.credentials import Vault
    from brain.secrets import Secrets
    from skills.github.client import GitHub
    from skills.inspections.checker import Checker
    from skills.inspections.file import load_inspection
    from skills.inspections.findings import BLIND
    from skills.inspections.preview import preview
    from skills.inspections.report import text_for
    from skills.web.http import Http

    home, settings = setting_up()
    with wrong_usage():
        inspection = load_inspection(home, name)
    secrets, web, probes = Secrets(settings.secrets()), settings.web, {}
    if any(check.kind == "plugin" for check in inspection.checks):
        from bot.plugins import load_plugins

        probes = load_plugins(home).checks
    vault = Vault(home, secrets)
    checker = Checker(home / "inspections", Http(web), GitHub(web.proxy), vault, secrets, probes)
    report = asyncio.run(preview(home, inspection, checker, language(settings)))
    if as_json:
        findings = [
            {
                "status": item.status,
                "check": found.title,
                "summary": found.symptom.summary[report.language],
            }
            | found.model_dump(mode="json", include={"severity", "signature", "since"})
            | found.symptom.model_dump(include={"evidence", "url"})
            for item in report.items
            for found in [item.finding]
        ]
        print_json({"name": name, "checks": report.checks, "findings": findings})
    else:
        print(text_for(report, settings.zone))
    if subjects := {i.finding.symptom.subject for i in report.items if i.status != "resolved"}:
        raise typer.Exit(BLOCKED if subjects == {BLIND} else FAILED)
