# Save this as .github/workflows/outrider.yml. It plans each pull request and comments on it. On main, it saves a
# plan, which is applied once a reviewer of the environment `production` approves.
#
# Secrets:
#   OUTRIDER_PLAN_TOKEN   of the repository: an Outrider token with the right to plan
#   OUTRIDER_APPLY_TOKEN  of the environment: one with the right to apply; limit the environment to main

name: Outrider

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  TFE_ADDRESS: https://outrider.example.com
  TF_WORKSPACE: network

jobs:
  review:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    # Any image with outrider, git and gh. It needs no Terraform and no cloud credentials.
    container: registry.example.com/outrider-ci
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: review-${{ github.ref }}
      cancel-in-progress: true
    # What people write reaches the shell only through variables, where it stays text.
    env:
      TFE_TOKEN: ${{ secrets.OUTRIDER_PLAN_TOKEN }}
      TITLE: ${{ github.event.pull_request.title }}
      NUMBER: ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: outrider submit --summary "$RUNNER_TEMP/plan.md" --message "$TITLE"
      - if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          test -s "$RUNNER_TEMP/plan.md" || exit 0
          gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"

  plan:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    container: registry.example.com/outrider-ci
    outputs:
      run: ${{ steps.plan.outputs.run }}
    env:
      TFE_TOKEN: ${{ secrets.OUTRIDER_PLAN_TOKEN }}
      TITLE: ${{ github.event.head_commit.message }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: plan
        run: |
          outrider submit --save-plan --run-id-file "$RUNNER_TEMP/run-id" --summary "$RUNNER_TEMP/plan.md" --message "$TITLE"
          echo "run=$(cat "$RUNNER_TEMP/run-id")" >> "$GITHUB_OUTPUT"
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"

  apply:
    needs: plan
    runs-on: ubuntu-latest
    container: registry.example.com/outrider-ci
    environment: production
    env:
      TFE_TOKEN: ${{ secrets.OUTRIDER_APPLY_TOKEN }}
      RUN: ${{ needs.plan.outputs.run }}
    steps:
      - run: outrider submit --apply-run "$RUN" --message "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
