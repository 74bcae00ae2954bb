#!/bin/sh
exec bowline run --task task.toml "$@"
