#!/bin/bash
# Starts three peers on loopback, each with its own mount, and stops them on Ctrl-C.
#
#   examples/three-peers.sh [DIR]
#
# The mounts are DIR/a, DIR/b and DIR/c. With DIR the tree is kept for the next
# run; without it, all is in a temporary directory. Needs znodefs on PATH.
set -euo pipefail

declare -r host=${HOST_ADDRESS:-127.0.0.1}
declare -rA address=([a]=$host:7401 [b]=$host:7402 [c]=$host:7403)
declare -a peers=()
declare temporary=''

if ! command -v znodefs >/dev/null; then
	echo 'znodefs is not on PATH: build it with "go install ./cmd/znodefs"' >&2
	exit 1
fi

(($#)) || temporary=$(mktemp -d)
declare -r dir=${1:-$temporary}

stop() {
	kill "${peers[@]}" 2>/dev/null || true
	wait
	for name in a b c; do
		fusermount3 -uqz "$dir/$name" || true # a peer that was killed leaves its mount
	done
	rm -rf --one-file-system "$temporary"
}
trap stop EXIT
trap 'exit 0' INT TERM

mkdir -p "$dir"
[[ -s $dir/secret ]] || (umask 077 && znodefs secret >"$dir/secret")

for name in a b c; do
	znodefs mount "$dir/$name" --name "$name" --data-dir "$dir/data-$name" --log-level warn \
		--listen "${address[$name]}" --join "${address[a]},${address[b]},${address[c]}" --secret-file "$dir/secret" &
	peers+=($!)
done

for name in a b c; do
	until [[ $(znodefs status --json --data-dir "$dir/data-$name" 2>/dev/null) == *'"ready": true'* ]]; do
		for peer in "${peers[@]}"; do
			kill -0 "$peer" 2>/dev/null || exit 1 # it has said why
		done
		sleep 0.1
	done
done

znodefs status --data-dir "$dir/data-a"
cat <<TEXT

Three peers are up. In another terminal, try:

  echo hello > $dir/a/greeting
  cat $dir/b/greeting
  cat $dir/c/greeting@watch    # waits for the next change
  znodefs status --data-dir $dir/data-b
  kill -9 ${peers[0]}    # peer a dies; b and c go on

Ctrl-C stops them.
TEXT
wait
