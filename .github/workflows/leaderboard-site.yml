name: Leaderboard site

on:
  push:
    branches: [main]
    paths: ["**/leaderboard.json", "**/submissions/*/**", "**/ledgers/*.sqlite"]

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A repository task is pinned to an earlier commit.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Ubuntu 24.04 denies bubblewrap its user namespace by default.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make system && pip install -c constraints.txt .
      - run: bash scripts/build-sites.sh _site
      - uses: actions/upload-pages-artifact@v3
  # A job of its own, so that no submission's code runs beside the token that may write.
  deploy:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
