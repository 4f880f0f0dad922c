#!/bin/bash
printf '#!/bin/sh\necho script "$@"\n' > script
./script 2>/dev/null || echo "status $?"
chmod +x script
./script one two
cp /bin/echo /bin/sleep .
./echo a program
./sleep 60 &
until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done
./sleep 0
cp /bin/true new
mv new sleep
./sleep 60
kill $!
