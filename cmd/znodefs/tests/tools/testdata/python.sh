#!/bin/bash
/usr/bin/python3 - <<'PYTHON'
import mmap, os, shutil, tempfile

with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as temporary:
    temporary.write("first")
    temporary.flush()
    print(open(temporary.name).read(), os.stat(temporary.name).st_size)
    os.chmod(temporary.name, 0o640)
    os.utime(temporary.name, (1e9, 1e9))
os.replace(temporary.name, "conf")
print(os.stat("conf").st_mtime)
with open("conf.new", "w") as new:
    new.write("second")
    new.flush()
    os.replace("conf.new", "conf")
with tempfile.TemporaryFile(dir=".") as scratch:
    scratch.write(b"scratch")
    scratch.seek(0)
    print(scratch.read(), os.fstat(scratch.fileno()).st_nlink)

shutil.copytree(os.environ["SOURCE"], "tree", symlinks=True)
shutil.copy2("tree/numbers", "numbers")
shutil.move("tree/conf.d", "conf.d")
shutil.rmtree("tree/with space")
print(os.stat("numbers").st_mtime_ns, sorted(os.listdir("tree")))

with open("tree/binary", "r+b") as file, mmap.mmap(file.fileno(), 0) as shared:
    shared[5000:5005] = b"hello"
    shared.flush()
    shared[-5:] = b"world"
with open("tree/binary", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as shared:
    print(shared[5000:5005], shared[-5:], len(shared))

with open("conf") as reader, open("conf", "a+") as appender:
    print(reader.read())
    appender.write(" and more")
    appender.flush()
    appender.seek(0)
    print(reader.read(), "|", appender.read())
PYTHON
