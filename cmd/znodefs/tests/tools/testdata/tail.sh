#!/bin/bash
await() { until grep -qx "$2" "$OUTSIDE/$1"; do sleep 0.02; done; }
echo one > log
tail -s 0.02 -f log > "$OUTSIDE/descriptor" 2>/dev/null &
by_descriptor=$!
tail -s 0.02 --max-unchanged-stats=1 -F log > "$OUTSIDE/name" 2>/dev/null &
by_name=$!
await descriptor one
await name one
echo two >> log
await descriptor two
await name two
mv log log.1
echo three >> log.1
await descriptor three
echo 'four, in a new file' > log
await name 'four, in a new file'
echo five > log
await name five
kill $by_descriptor $by_name
cat "$OUTSIDE/descriptor"
grep -vx three "$OUTSIDE/name"
