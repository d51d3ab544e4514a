# Gates merge requests, and signs on protected branches. See docs/guide-pipeline.md.
#
# Set SANDPROOF_REPOSITORY and SANDPROOF_COMMIT to the sandproof source to use, and
# SANDPROOF_POLICY to your policy. Make SANDPROOF_SIGNING_KEY a protected variable that is scoped
# to the environment `attestation`. The runner needs cargo, and root or a Docker engine.

.sandproof:
  stage: test
  variables:
    SANDPROOF_TRUSTED_BRANCH: $CI_DEFAULT_BRANCH
    SANDPROOF_OUT: sandproof-out
  script:
    - tool=$(mktemp -d)
    - git clone --quiet --no-checkout "$SANDPROOF_REPOSITORY" "$tool"
    - git -C "$tool" checkout --quiet --detach "$SANDPROOF_COMMIT"
    - binary=$("$tool/ci/scripts/install.sh")
    - SANDPROOF_BIN=$binary "$tool/ci/scripts/gate.sh" "$SANDPROOF_MODE"
  artifacts:
    when: always
    paths: [sandproof-out/]
    reports:
      junit: sandproof-out/junit.xml

sandproof-check:
  extends: .sandproof
  variables:
    SANDPROOF_MODE: check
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
