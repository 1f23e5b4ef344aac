#!/usr/bin/env bash
# Verifies each leaderboard of the current checkout, and builds its site under the directory $1.
set -euo pipefail
output_directory=$1
verification=$(mktemp)
trap 'rm -f "$verification"' EXIT
while IFS= read -r -d '' conditions; do
    board=$(dirname "$conditions")
    # Status 1 means that a submission fails, which the site shows.
    python -P -m terrarium verify "./$board" "out=$verification" </dev/null || [ $? -eq 1 ]
    python -P -m terrarium report "./$board" "verification=$verification" \
        "out=$output_directory/$(basename "$board")" </dev/null
done < <(git ls-files -z '*/leaderboard.json')
