version: 1
kind: profile
status: active
about: Study the modules whose facts are missing or stale, and write a draft of the profile.
params:
  most: {type: number, default: 6, about: modules in one run}
steps:
  - {id: source, use: checkout}
  - {id: modules, use: pick_modules, with: {source: $source, most: $most}}
  - id: studies
    use: study
    foreach: $modules.names
    with: {source: $source, module: $item}
    retries: 1
    optional: yes
  - {id: draft, use: draft_profile, with: {source: $source, studies: $studies}}
