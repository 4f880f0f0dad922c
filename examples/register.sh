#!/bin/bash
# Runs a service, which is listed in DIR with its address for as long as it lives.
#
#   register.sh DIR ADDRESS COMMAND...
set -euo pipefail

declare -r usage='usage: register.sh DIR ADDRESS COMMAND...'
declare -r dir=${1:?$usage} address=${2:?$usage}
shift 2

mkdir -p "$dir"
# Unlike the shell, tee reports a save that fails.
tee "$dir/instance-@ephemeral@sequential" <<<"$address" >/dev/null
exec "$@" # the same process, so it goes on owning the node
