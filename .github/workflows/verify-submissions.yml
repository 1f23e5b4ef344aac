name: Verify submissions

on:
  pull_request:
    paths: ["**/leaderboard.json", "**/submissions/*/**", "**/ledgers/*.sqlite"]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      # The verifier and the tasks come from the base branch.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          fetch-depth: 0
      - run: git fetch origin "$HEAD_COMMIT"
        env:
          HEAD_COMMIT: ${{ github.event.pull_request.head.sha }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Ubuntu 24.04 denies bubblewrap its user namespace by default.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make system && pip install -c constraints.txt .
      - run: bash scripts/verify-submissions.sh "$HEAD_COMMIT"
        env:
          HEAD_COMMIT: ${{ github.event.pull_request.head.sha }}
