#!/bin/bash
list() { (cd "$1" && find . -mindepth 1 -printf '%p %y %m %U:%G %T@ %l\n' | sort); }
cp -a "$SOURCE" a
cp -a a b
cp -a b "$OUTSIDE/back"
list b
list "$OUTSIDE/back"
cp -r "$SOURCE/conf.d/." a/conf.d
cp --sparse=always --backup a/binary b/blank
install -D -m 640 "$SOURCE/numbers" etc/app/numbers
install -m 755 "$SOURCE/binary" etc/app/numbers
install -d -m 700 private
find . -type d -printf '%p %n\n' | sort
find . -type l -o -empty | sort
du -b a/binary
