#!/usr/bin/env bash
# Runs one job of a night's plan.  Usage: .github/job.sh NIGHT ID [MORE PYTEST ARGS]
# What pytest found is for conclude.py to judge, so its exit code is only recorded.
set -euo pipefail

night=$(cd "${1:?give the folder that holds plan.json}" && pwd)
id=${2:?give the id of a job in plan.json}
shift 2

words=$(python3 -c '
import json, sys
jobs = {job["id"]: job for job in json.load(open(sys.argv[1]))["jobs"]}
job = jobs.get(sys.argv[2]) or sys.exit("no such job; choose from " + ", ".join(jobs))
print(job["env"], job["stack"], job["args"])' "$night/plan.json" "$id")
read -ra job <<<"$words"
args=("${job[@]:2}" "--report-dir=$night/jobs/$id")
if [[ -f "$night/baseline/${job[1]}/run.json" ]]; then
    args+=("--replay=$night/baseline/${job[1]}")
fi

cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p "$night/jobs/$id"
# Stays if this script is killed.
echo unknown >"$night/jobs/$id/exit-code"
code=0
tox -e "${job[0]}" -- "${args[@]}" "$@" || code=$?
echo "$code" >"$night/jobs/$id/exit-code"
