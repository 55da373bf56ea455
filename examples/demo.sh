#!/bin/sh
# What `npm start` runs. A scripted model works on a copy of the sample project, so this needs no key and can be run again.
# It runs nothing but that sample, so it needs no sandbox either.
set -eu
examples=$(dirname "$0")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$examples/failing-test/." "$copy"

node "$examples/../dist/truerun.cjs" run -m "script/$examples/model.json" --dir "$copy" --sandbox off --no-save --no-stdin \
  --allow bash --check 'npm test' --patch demo.patch 'Fix the failing test'

printf '\nThe patch is in demo.patch:\n\n'
cat demo.patch
