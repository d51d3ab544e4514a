# Gates merge requests, and signs on protected branches. See docs/guide-pipeline.md.
#
# Set SANDPROOF_REPOSITORY and SANDPROOF_COMMIT to the sandproof source to use, and
# SANDPROOF_POLICY to your policy. Make SANDPROOF_SIGNING_KEY a protected variable that is scoped
# to the environment `attestation`.
#
# Set SANDPROOF_RELEASE to the URL of a release archive, and SANDPROOF_SHA256 to its checksum.
# Without them the job needs cargo, and builds that commit.
#
# sandproof has to see its sandboxes' processes. With the Docker executor, set `privileged = true`
# under `[runners.docker]` in the runner's config.toml, and use the embedded runtime. To prove
# `--runtime=docker` or a `docker run` line, use `executor = "shell"` on the engine's host: the
# containers of a mounted docker.sock or of docker:dind cannot be seen from a job's container.

.sandproof:
  stage: test
  variables:
    SANDPROOF_TRUSTED_BRANCH: $CI_DEFAULT_BRANCH
    SANDPROOF_OUT: sandproof-out
  script:
    - tool=$(mktemp -d)
    - git clone --quiet --no-checkout -- "$SANDPROOF_REPOSITORY" "$tool"
    - git -C "$tool" checkout --quiet --detach "$SANDPROOF_COMMIT"
    - binary=$("$tool/ci/scripts/install.sh")
    - SANDPROOF_BIN=$binary "$tool/ci/scripts/gate.sh" "$SANDPROOF_MODE" || { code=$?; "$binary" doctor || true; exit "$code"; }
  artifacts:
    when: always
    paths: [sandproof-out/]
    reports:
      junit: sandproof-out/junit.xml

sandproof-check:
  extends: .sandproof
  variables:
    SANDPROOF_MODE: check
    SANDPROOF_BUILD_CACHE: .sandproof-build-cache
  # Other jobs can write a cache, so the job that signs has none.
  cache:
    key: sandproof-$SANDPROOF_COMMIT
    paths: [.sandproof-build-cache/]
    when: always
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

sandproof-attest:
  extends: .sandproof
  variables:
    SANDPROOF_MODE: attest
  environment:
    name: attestation
    action: prepare
  rules:
    - if: $CI_COMMIT_REF_PROTECTED == "true" && $CI_PIPELINE_SOURCE != "merge_request_event"
