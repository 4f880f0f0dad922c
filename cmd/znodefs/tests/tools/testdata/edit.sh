#!/bin/bash
seq 20 > conf
chmod 640 conf
sed -i 's/^1$/one/' conf
sed -i.bak 2d conf
for way in yes no auto; do
	vim -u NONE -i NONE -es -c "set nocp backupskip= writebackup backupcopy=$way" -c "normal Go$way" -c wq conf
done
vim -u NONE -i NONE -es -c 'normal inew' -c wq new
diff -u conf.bak conf > "$OUTSIDE/change" || true
patch conf.bak "$OUTSIDE/change"
echo '{"port": 80}' > app.json
jq '.port += 1' app.json > app.json.tmp
mv app.json.tmp app.json
sort -r -o conf conf
printf XY | dd of=conf bs=1 seek=3 conv=notrunc status=none
printf Z | dd of=holes bs=1 seek=70000 status=none
truncate -s 5 conf.bak
truncate -s +9000 conf.bak
fallocate -l 5000 allocated
touch -d '1999-12-31 23:59:59.5' conf
touch -a -d 2001-01-01 conf
stat -c '%x %y' conf
(set -o noclobber && echo first > once && ! echo second > once) 2>/dev/null
cat conf app.json once
