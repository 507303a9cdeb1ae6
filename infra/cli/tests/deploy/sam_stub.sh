#!/bin/sh
# Replaces the SAM CLI, and copies its parameter file to sam-SUBCOMMAND.toml.
set -eu
for argument; do
  case $argument in file://*) cp "${argument#file://}" "sam-$1.toml" ;; esac
done
if [ -n "${SAM_PYTHON:-}" ]; then "$SAM_PYTHON" "$SAM_SCRIPT" "$@" >sam-evaluation.json; fi
