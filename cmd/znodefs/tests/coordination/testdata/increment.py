"""increment.py FILE ROUNDS WAY adds 1 to FILE, ROUNDS times, under a file lock."""

import fcntl
import sys

path, rounds, way = sys.argv[1], int(sys.argv[2]), sys.argv[3]

for _ in range(rounds):
    if way == "read-only":
        with open(path) as reader:
            fcntl.flock(reader, fcntl.LOCK_EX)
            number = int(reader.read())
            with open(path, "w") as writer:
                writer.write(f"{number + 1}\n")
    else:
        with open(path, "a+" if way == "append" else "r+") as file:
            (fcntl.lockf if way == "fcntl" else fcntl.flock)(file, fcntl.LOCK_EX)
            file.seek(0)
            number = int(file.read())
            file.seek(0)
            file.truncate()
            file.write(f"{number + 1}\n")
