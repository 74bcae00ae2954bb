#!/bin/sh
exec bowline batch --task task.toml --each 'contracts/*.txt' --merge terms.xlsx --report report.html "$@"
