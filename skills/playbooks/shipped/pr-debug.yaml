version: 1
kind: debug
status: active
about: Say why CI is red on a pull request or a branch; with fix, mend it and push.
requires: [ci]
params:
  pr: {type: number, default: 0}
  branch: {default: ""}
  fix: {type: flag, default: no}
  agent: {default: grok}
steps:
  - {id: source, use: fetch, with: {pr: $pr, branch: $branch}, retries: 2}
  - {id: failures, use: read_failures, with: {source: $source}, retries: 2}
  - {id: earlier, use: recall_fixes, when: $failures.groups, with: {failures: $failures}}
  - id: change
    use: fix
    when: $fix
    with: {source: $source, failures: $failures, earlier: $earlier, agent: $agent}
  - {id: tests, use: test, with: {change: $change}}
  - {id: reviewed, use: review_patch, with: {change: $change}, retries: 1}
  - {id: pushed, use: push, with: {change: $change}}
  - {id: ci, use: watch_ci, with: {pushed: $pushed}, retries: 3, optional: yes}
  - {id: kept, use: keep_fix, with: {failures: $failures, change: $change, ci: $ci}}
