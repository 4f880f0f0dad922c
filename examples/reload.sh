#!/bin/bash
# Runs a command now, and again whenever PATH or anything below it changes.
#
#   reload.sh PATH COMMAND...
set -euo pipefail

declare -r path=${1:?usage: reload.sh PATH COMMAND...}
declare state
shift

if [[ -d $path ]]; then
	exec 3<"$path/@events" # which the mount's root has too
else
	exec 3<"${path%/}@events"
fi
while :; do
	read -r _ state _ <&3 # the first line says that the watch is armed
	if [[ $state == SyncConnected ]]; then
		"$@" 3<&-
	fi
done
