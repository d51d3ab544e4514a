name: sandproof
description: Prove that a sandbox contains hostile code, and gate on the result

inputs:
  mode:
    description: "`check` gates a pull request with no secret; `attest` signs on a protected branch"
    default: check
  policy:
    description: The policy's path in the repository. Its keys are in the same folder or below it
    required: true
  args:
    description: More arguments for `sandproof prove`, one to a line, such as `--runtime=docker`
    default: ""
  signing-key:
    description: The PEM text of the signing key, for `attest` only
    default: ""
  trusted-branch:
    description: The protected branch that `check` takes the policy from
    default: ${{ github.event.repository.default_branch }}
  release:
    description: The URL or path of a release archive. Without it, sandproof is built from this action's own commit, and cached
    default: ""
  sha256:
    description: That archive's checksum, from the release's SHA256SUMS
    default: ""
  binary:
    description: A sandproof binary to use, in place of a release or a build
    default: ""
  name:
    description: The name of the artifact, and the category in code scanning
    default: sandproof
  base-artifact:
    description: "The artifact of the trusted branch to compare with in the job summary, if it is not `name`. Reading it needs `actions: read`"
    default: ""
  upload-sarif:
    description: "Whether to send failures to code scanning, which needs `security-events: write`, and in a private repository `actions: read`"
    default: "true"

outputs:
  folder:
    description: The folder that holds the attestation and the reports
    value: ${{ runner.temp }}/${{ inputs.name }}

runs:
  using: composite
  steps:
    - name: Name the build
      id: build
      if: ${{ !inputs.binary && !inputs.release }}
      shell: bash
      run: |
        key=$("$GITHUB_ACTION_PATH/scripts/install.sh" key)
        echo "key=$key" >>"$GITHUB_OUTPUT"

    # Any job of the branch can write its cache, so the job that signs fills it and never runs from it.
    - name: Look for that build
      id: cache
      if: ${{ steps.build.outputs.key }}
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.build.outputs.key }}
        path: ${{ runner.temp }}/sandproof-build-cache
        lookup-only: ${{ inputs.mode != 'check' }}

    - name: Install sandproof
      id: install
      shell: bash
      env:
        SANDPROOF_BIN: ${{ inputs.binary }}
        SANDPROOF_BUILD_CACHE: ${{ runner.temp }}/sandproof-build-cache
        SANDPROOF_RELEASE: ${{ inputs.release }}
        SANDPROOF_SHA256: ${{ inputs.sha256 }}
      run: |
        binary=$("$GITHUB_ACTION_PATH/scripts/install.sh")
        echo "binary=$binary" >>"$GITHUB_OUTPUT"

    # Now, before anything under review has run.
    - name: Keep that build
      if: ${{ steps.build.outputs.key && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.build.outputs.key }}
        path: ${{ runner.temp }}/sandproof-build-cache

    # Only the job summary uses it, so the gate does not depend on this step.
    - name: Fetch the trusted branch's last attestation
      continue-on-error: true
      shell: bash
      env:
        ARTIFACT: ${{ inputs.base-artifact || inputs.name }}
        BRANCH: ${{ inputs.trusted-branch }}
        FOLDER: ${{ runner.temp }}/${{ inputs.name }}-base
        GH_TOKEN: ${{ github.token }}
      run: '"$GITHUB_ACTION_PATH/scripts/base.sh" "$ARTIFACT" "$BRANCH" "$FOLDER"'

    - name: Prove and gate
      id: gate
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        SANDPROOF_ARGS: ${{ inputs.args }}
        SANDPROOF_BASE: ${{ runner.temp }}/${{ inputs.name }}-base
        SANDPROOF_BIN: ${{ steps.install.outputs.binary }}
        SANDPROOF_OUT: ${{ runner.temp }}/${{ inputs.name }}
        SANDPROOF_POLICY: ${{ inputs.policy }}
        SANDPROOF_SIGNING_KEY: ${{ inputs.signing-key }}
        SANDPROOF_TRUSTED_BRANCH: ${{ inputs.trusted-branch }}
      run: '"$GITHUB_ACTION_PATH/scripts/gate.sh" "$MODE"'

    - name: Keep the attestation and the reports
      if: ${{ !cancelled() && steps.gate.outputs.written == 'true' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/${{ inputs.name }}

    # Code scanning ignores SARIF's suppressions, and would open an alert for each waived finding.
    - name: Leave out waived findings
      id: unwaived
      if: ${{ !cancelled() && steps.gate.outputs.written == 'true' && inputs.upload-sarif == 'true' }}
      continue-on-error: true
      shell: bash
      env:
        SANDPROOF_OUT: ${{ runner.temp }}/${{ inputs.name }}
      run: jq 'del(.runs[].results[] | select(.suppressions))' "$SANDPROOF_OUT/results.sarif" >"$SANDPROOF_OUT.sarif"

    # The gate has decided by now. A repository without code scanning must not change that.
    - name: Send failures to code scanning
      if: ${{ !cancelled() && steps.unwaived.outcome == 'success' }}
      continue-on-error: true
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ runner.temp }}/${{ inputs.name }}.sarif
        category: ${{ inputs.name }}
