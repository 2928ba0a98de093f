version: 1
kind: answer
status: active
about: Draft a reply to an issue, with its sources in the code.
requires: [forge, model]
params:
  issue: {type: number, about: the issue's number}
  post: {type: flag, default: no}
steps:
  - {id: discussion, use: read_issue, with: {number: $issue}, retries: 2}
  - {id: source, use: fetch, retries: 2}
  - {id: draft, use: draft_answer, with: {source: $source, discussion: $discussion}, retries: 1}
  - id: posted
    use: post_answer
    when: $post
    with: {source: $source, discussion: $discussion, answer: $draft}
