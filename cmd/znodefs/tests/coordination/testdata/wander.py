"""wander.py STEPS MOUNT... makes, moves and removes directories, and works in each at once."""

import os
import random
import sys
from pathlib import Path

steps, mounts = int(sys.argv[1]), [Path(mount) for mount in sys.argv[2:]]
pick = random.Random(1).choice
present = set()

for step in range(steps):
    name, other, mount = pick("abc"), pick("abc"), pick(mounts)
    if name not in present:
        (mount / name).mkdir()
    elif other not in present:
        (mount / name).rename(mount / other)
        present.remove(name)
        name = other
    else:
        (mount / name / "f").unlink()
        (mount / name).rmdir()
        present.remove(name)
        continue
    present.add(name)
    directory = pick(mounts) / name
    os.chdir(directory)
    assert Path.cwd() == directory, (step, Path.cwd(), directory)
    Path("f").write_text(str(step))
    assert Path.cwd() == directory, (step, Path.cwd(), directory)
    assert (pick(mounts) / name / "f").read_text() == str(step), step
    os.chdir("/")
