#!/bin/bash
# Runs a command for each job in the queue in DIR, with the job as its input.
# A job stays queued until the command has succeeded.
#
#   worker.sh DIR COMMAND...
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r dir=${1:?usage: worker.sh DIR COMMAND...}
declare jobs
shift

mkdir -p "$dir/jobs" "$dir/claims"
while :; do
	# Armed before looking, so that nothing falls between the look and the wait.
	exec 3<"$dir/@events"
	read -r _ <&3
	jobs=$(ls "$dir/jobs")
	for job in $jobs; do
		try 'File exists' mkdir "$dir/claims/$job@ephemeral" || continue
		# Another worker may have finished it since the listing.
		if try 'No such file or directory' stat "$dir/jobs/$job" >/dev/null; then
			"$@" <"$dir/jobs/$job" 3<&-
			rm "$dir/jobs/$job"
		fi
		rmdir "$dir/claims/$job@ephemeral"
	done
	read -r _ <&3
done
