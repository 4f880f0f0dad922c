#!/bin/bash
# Runs a command once all who asked before have had their turn.
#
#   fair-lock.sh DIR COMMAND...
set -euo pipefail

declare -r dir=${1:?usage: fair-lock.sh DIR COMMAND...}
declare ticket ahead
shift

mkdir -p "$dir"
mkdir "$dir/lock-@ephemeral@sequential"
ticket=$(readlink "$dir/@last")
trap 'rmdir "$dir/$ticket@ephemeral"' EXIT

while :; do
	# grep fails, and so ends the script, if our own ticket has been lost.
	# shellcheck disable=SC2010 # a glob would hide errors
	ahead=$(ls "$dir" | grep -FxB1 "$ticket" | sed -n 1p)
	[[ $ahead == "$ticket" ]] && break
	cat "$dir/$ahead@gone"
done
"$@"
