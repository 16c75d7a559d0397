#!/bin/sh
# Runs torchrun in each member of a gang. Arguments: those of torchrun, and then the program.
exec torchrun --nnodes "$ROTA_COUNT" --node-rank "$ROTA_RANK" \
  --master-addr "${ROTA_ADDRESSES%%,*}" --master-port "$ROTA_PORT" "$@"
