version: 1
kind: rebase
status: locked
about: Run the repository's own rebase command, watch it and report.
requires: [rebase]
steps:
  - {id: command, use: run_rebase_command}
