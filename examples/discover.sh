#!/bin/bash
# Prints the address of each service that register.sh has listed in DIR.
#
#   discover.sh DIR
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r dir=${1:?usage: discover.sh DIR}
declare instances

instances=$(ls "$dir")
for instance in $instances; do
	try 'No such file or directory' cat "$dir/$instance" || continue # it has just ended
done
