#!/bin/bash
# Adds its input to the queue in DIR, as one job.
#
#   enqueue.sh DIR <JOB
set -euo pipefail

declare -r dir=${1:?usage: enqueue.sh DIR <JOB}

mkdir -p "$dir/jobs"
tee "$dir/jobs/job-@sequential" >/dev/null
