#!/bin/bash
cp -a "$SOURCE" "$OUTSIDE/tree"
mv "$OUTSIDE/tree" in
mv in/conf.d in/empty/
mv -n in/blank in/binary || true
mv -f in/numbers in/blank
mv -T in/link in/dangling
mv -T in/empty 'in/with space' || echo "status $?"
mv in in/empty || echo "status $?"
mv 'in/with space' "$OUTSIDE"
(cd "$OUTSIDE" && find . -printf '%p %m\n' | sort && cat with*/deep/*)
mkdir v1 v2
ln -s v1 current
ln -sfn v2 current
rmdir in || echo "status $?"
stat -c '%n %y' in/blank
