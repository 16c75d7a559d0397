#!/usr/bin/env bash
# Starts a cluster in the new folder $1, puts it through a bad night, and leaves it running.
# The night is made up, for docs/how-to/debug-an-incident.md.
set -euo pipefail
here=$(dirname "$0")
mkdir -m 700 "$1"
export ROTA_DIR=$1
unset ROTA_URL ROTA_CREDENTIALS

await() {
    for _ in $(seq 200); do
        rota replay --until "$1" &>/dev/null && return
        sleep 0.3
    done
    echo "gave up waiting for $1: see $ROTA_DIR/messages" >&2
    exit 1
}

start_rack() {
    rota node-manager --name rack-2 --cpu 4 &>>"$ROTA_DIR/messages" &
    echo $! >"$ROTA_DIR/rack-2.pid"
    disown
}

rota up --cpu 4 --config "$here/before.yaml" &>>"$ROTA_DIR/messages" &
await node.joined
ROTA_USER=bob rota submit --name sweep --queue research --cpu 2 --array 0-1 -- sleep 600
start_rack
ROTA_USER=ann rota submit --name train --queue research --cpu 4 --on-disconnect replace -- sleep 600
await 'allocation.started job=train'

# A scheduler's first fact ends in its process id. `rota up` starts another scheduler.
scheduler=$(rota history --type leader.elected | grep -oE '[0-9]+$')
kill -KILL "$(cat "$ROTA_DIR/rack-2.pid")" "$scheduler"
await 'job.unlocked job=train'

ROTA_USER=omar rota config apply "$here/lowered.yaml"
ROTA_USER=eve rota submit --name billing --queue production --cpu 4 --wait -- true
start_rack
await 'node.returned node=rack-2'
