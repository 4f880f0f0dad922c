#!/bin/bash
# Runs a command while no other caller with the same LOCK does.
#
#   mutex.sh LOCK COMMAND...
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r lock=${1:?usage: mutex.sh LOCK COMMAND...}
shift

until try 'File exists' mkdir "$lock@ephemeral"; do
	cat "$lock@gone"
done
trap 'rmdir "$lock@ephemeral"' EXIT
"$@"
