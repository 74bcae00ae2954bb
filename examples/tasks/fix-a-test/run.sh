#!/bin/sh
set -e
if [ ! -e .git ]; then
  git init --quiet
  git add .
  git -c user.name=Example -c user.email=example@example.com commit --quiet --message "Start with a failing test"
fi
exec bowline run --task task.toml --must-fail-first --branch fix-pages "$@"
