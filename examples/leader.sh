#!/bin/bash
# Waits to become the leader, and runs a command for as long as it leads.
# FILE holds the leader's NAME.
#
#   leader.sh FILE NAME COMMAND...
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r usage='usage: leader.sh FILE NAME COMMAND...'
declare -r file=${1:?$usage} name=${2:?$usage}
shift 2

# shellcheck disable=SC2317 # try calls it
stand() { printf '%s\n' "$name" >"$file@ephemeral"; }

until try 'File exists' stand; do
	cat "$file@gone"
done
# Shells drop the error of a save. Only the node's owner can read this name.
cat "$file@ephemeral" >/dev/null

"$@" &
declare -ri command=$!
{ cat "$file@ephemeral@gone" || :; } &
declare -ri term=$!
declare -i status=0
declare ended
trap 'kill "$command" 2>/dev/null && wait "$command" || :' EXIT

wait -n -p ended "$command" "$term" || status=$?
if ((ended == term)); then
	echo "$name no longer leads" >&2
	exit 1
fi
rm "$file@ephemeral"
exit "$status"
