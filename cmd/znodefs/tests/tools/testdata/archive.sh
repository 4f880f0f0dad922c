#!/bin/bash
mkdir tar
tar -C "$SOURCE" --format=posix -cf archive.tar .
tar -C tar -xpf archive.tar
tar -C tar -xpf archive.tar
tar -C tar -df archive.tar
tar -C tar --sort=name -cf - . | tar -tvf - | tail -n +2
rm archive.tar
gzip -n tar/binary
gunzip tar/binary.gz
