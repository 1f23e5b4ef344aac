#!/usr/bin/env bash
# Verifies the submissions that the commit $1 adds to the leaderboards of the current checkout.
# Only their data is taken from that commit, so its own code, tasks and conditions have no say.
set -euo pipefail
commit=$1
status=0
while IFS= read -r -d '' conditions; do
    board=$(dirname "$conditions")
    changed=$(git diff --no-renames --name-only --diff-filter=a "HEAD...$commit" -- \
        "$conditions" "$board/submissions" "$board/ledgers")
    if [ -n "$changed" ]; then
        printf 'A pull request may only add submissions, but this one changes:\n%s\n' "$changed"
        status=1
        continue
    fi
    mapfile -d '' added < <(git diff --no-renames --name-only -z "HEAD...$commit" -- \
        "$board/submissions" "$board/ledgers")
    declare -A submissions=()
    for file in "${added[@]}"; do
        git --literal-pathspecs checkout --quiet "$commit" -- "$file"
        relative_path=${file#"$board/submissions/"}
        if [ "$relative_path" != "$file" ]; then
            submissions["./$board/submissions/${relative_path%%/*}"]=1
        fi
    done
    if [ "${#submissions[@]}" -gt 0 ]; then
        python -P -m terrarium verify "${!submissions[@]}" </dev/null || status=1
    fi
done < <(git ls-files -z '*/leaderboard.json')
exit $status
