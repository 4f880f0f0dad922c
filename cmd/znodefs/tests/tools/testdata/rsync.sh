#!/bin/bash
rsync -a "$SOURCE/" copy
echo extra > copy/extra
echo changed > copy/conf.d/app.json
rm copy/link
mkdir -p copy/old/older
rsync -ai --delete "$SOURCE/" copy | sort
rsync -aic --delete "$SOURCE/" copy
echo longer >> copy/binary
rsync -a --inplace --no-whole-file "$SOURCE/binary" copy
