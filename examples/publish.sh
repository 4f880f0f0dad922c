#!/bin/bash
# Replaces all the files in DIR/current with those in SOURCE, in one step.
# A reader that starts with `cd -P DIR/current` sees one release throughout.
#
#   publish.sh DIR SOURCE
set -euo pipefail

declare -r usage='usage: publish.sh DIR SOURCE'
declare -r dir=${1:?$usage} source=${2:?$usage}
declare release

mkdir -p "$dir"
mkdir "$dir/release-@sequential"
release=$(readlink "$dir/@last")
cp -RT "$source" "$dir/$release"
ln -s "$release" "$dir/$release.link"
mv -T "$dir/$release.link" "$dir/current"
