#!/bin/bash
# Adds 1 to the number in FILE, without a lock, and prints the result.
#
#   counter.sh FILE
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=try.bash
source "$(dirname "$0")/try.bash"

declare -r file=${1:?usage: counter.sh FILE}
declare dir next version count

dir=$(dirname "$file")
: >>"$file"
: >"$file.next-@sequential@ttl=1h" # removed even if this script is killed
next=$dir/$(readlink "$dir/@last")

while :; do
	# The version first: then the count is from that version or a later one.
	version=$(sed -n 's/^version=//p' "$file@stat")
	count=$(cat "$file")
	if [[ ! $count =~ ^(0|[1-9][0-9]{0,17})?$ ]]; then
		echo "$file does not hold a number" >&2
		exit 1
	fi
	tee "$next" <<<"$((count + 1))" >/dev/null
	try 'Stale file handle' mv -T "$next" "$file@version=$version" && break
done
echo "$((count + 1))"
