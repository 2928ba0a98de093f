version: 1
kind: triage
status: active
about: Give unlabelled issues a type, a module and a priority; with post, label them.
requires: [forge, model]
params:
  post: {type: flag, default: no}
steps:
  - {id: backlog, use: list_issues, retries: 2}
  - {id: source, use: fetch, when: $backlog.issues, retries: 2}
  - {id: table, use: triage, with: {source: $source, backlog: $backlog}, retries: 1}
  - {id: labelled, use: post_labels, when: $post, with: {table: $table}}
