version: 1
kind: review
status: active
about: Review a pull request through three lenses, then check and merge the findings.
requires: [forge, model]
params:
  pr: {type: number, about: the pull request's number}
  post: {type: flag, default: no}
  focus: {default: ""}
steps:
  - {id: source, use: fetch, with: {pr: $pr}, retries: 2}
  - id: lenses
    use: review
    foreach:
      - correctness, and the callers of what changed
      - security, lost data and concurrency
      - tests, compatibility and the repository's own rules
    with: {source: $source, lens: $item, focus: $focus}
    retries: 1
  - {id: checked, use: verify, with: {source: $source, reviews: $lenses}, retries: 1}
  - {id: posted, use: post_review, when: $post, with: {source: $source, review: $checked}}
