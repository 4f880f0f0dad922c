#!/bin/bash
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.invalid,DATE='2020-01-01T00:00:00Z'}
git init -q -b main repo
cd repo || exit
cp -r "$SOURCE/." .
git add .
git commit -qm first
git checkout -qb side
git rm -rq conf.d
echo more >> blank
git commit -qam second
git checkout -q main
ls
git merge -q side
git gc -q --prune=now
git fsck
git status --short
git log --format='%H %s'
git clone -q . ../clone
# An index holds inode numbers and times, and a log of references holds paths.
rm -rf .git/index ../clone/.git
