#!/bin/bash
# Runs a command on the first host that asks for MARK. The others do nothing.
#
#   run-once.sh MARK COMMAND...
#   0 3 * * *  run-once.sh /zk/cron/report-$(date -u +\%F) make-report
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r mark=${1:?usage: run-once.sh MARK COMMAND...}
shift

# The mark outlives the job, or a host whose clock is late would run it again.
if try 'File exists' mkdir "$mark@ttl=168h"; then
	exec "$@"
fi
