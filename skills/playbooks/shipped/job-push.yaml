version: 1
kind: publish
status: locked
about: Push a finished coding job's branch and open a draft pull request, under one card.
requires: [forge, push]
params:
  job: {about: the coding job's id}
  target: {default: ""}
steps:
  - {id: source, use: fetch, with: {branch: $target}, retries: 2}
  - {id: change, use: take_job, with: {source: $source, job: $job}, retries: 2}
  - {id: reviewed, use: review_patch, with: {change: $change}, retries: 1}
  - {id: pushed, use: push, with: {change: $change}}
  - {id: ci, use: watch_ci, with: {pushed: $pushed}, retries: 3, optional: yes}
