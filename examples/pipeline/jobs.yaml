# Compresses and checksums 300 of Python's own source files, then verifies and totals them.
# Run it from this folder, or a copy of it: rota run jobs.yaml
jobs:
  - name: pick
    command: [python3, pick.py, 300]

  - name: pack
    after: [pick]
    array: 0-299
    command: |
      set -e
      gzip -c "out/$ROTA_INDEX.txt" > "out/$ROTA_INDEX.txt.gz"
      sha256sum "out/$ROTA_INDEX.txt" > "out/$ROTA_INDEX.sha256"
    resources: {cpu: 1, memory: 64Mi}
    retries: 1
    time_limit: 5m

  - name: total
    after: [pack]
    command: [python3, total.py]
