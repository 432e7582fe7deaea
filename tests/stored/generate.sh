#!/usr/bin/env bash
# Shows how the stored files here were written, by formwork at commit 0f94965: generate.sh PATH/TO/formwork
# They stand for what users have on disk, so never write them again with a later version. A new format gets a new folder.
set -euo pipefail
formwork=$(realpath "$1")
cd "$(dirname "$0")"
stored=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export FORMWORK_CACHE=$scratch/cache

cp -r job-state-1/{schema.json,rows.jsonl,rows.csv,inbox} "$scratch"
cp ../documents/{invoice.pdf,pages.pdf,invoice.docx,receipt.html,order.eml} "$scratch/inbox"
cd "$scratch"
extract=("$formwork" extract --model tiny --schema schema.json)
# Each job has failures, so it exits with 1.
"${extract[@]}" rows.jsonl --carry desk -o out-rows.jsonl --rejects out-rejects.jsonl || [ $? = 1 ]
"${extract[@]}" inbox --with-text -o out-inbox.jsonl || [ $? = 1 ]
"${extract[@]}" rows.csv inbox --carry desk -o out-sheet.csv || [ $? = 1 ]

# This job is killed while it waits for its fourth row.
mkfifo pipe
"${extract[@]}" --input-format jsonl --carry desk -o out-unfinished.jsonl <pipe &
exec 3>pipe
head -n 3 rows.jsonl >&3
until [ -f out-unfinished.jsonl ] && [ "$(wc -l <out-unfinished.jsonl)" = 3 ]; do sleep 0.1; done
kill -KILL $!
cp out-* "$stored/job-state-1"

cd "$stored/adapter-1"
schema='side left|right'
"$formwork" learn --model tiny --schema "$schema" --examples solved.jsonl --rank 1 --learning-rate 0.004 --epochs 16 \
    --threads 1 -o adapter --overwrite
"$formwork" extract --model adapter --schema "$schema" new.jsonl >results.jsonl
