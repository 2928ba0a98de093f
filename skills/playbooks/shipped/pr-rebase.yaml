version: 1
kind: rebase
status: active
about: Rebase a pull request onto its target, with conflicts delegated, and push with a lease.
requires: [forge]
params:
  pr: {type: number, about: the pull request's number}
  agent: {default: grok}
steps:
  - {id: source, use: fetch, with: {pr: $pr}, retries: 2}
  - {id: trial, use: try_rebase, with: {source: $source}}
  - id: change
    use: rebase
    when: $trial.behind
    with: {source: $source, trial: $trial, agent: $agent}
  - {id: tests, use: test, with: {change: $change}}
  - {id: reviewed, use: review_patch, with: {change: $change}, retries: 1}
  - {id: pushed, use: push, with: {change: $change}}
  - {id: ci, use: watch_ci, with: {pushed: $pushed}, retries: 3, optional: yes}
