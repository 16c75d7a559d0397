# An urgent job displaces a long one, which gets TERM, saves its place and later goes on.
# Run it in an empty folder: rota run jobs.yaml --config config.yaml --cpu 2
jobs:
  - name: long
    command: |
      if [ -e checkpoint ]; then echo "resumed from the checkpoint"; exit 0; fi
      trap 'touch checkpoint; exit 143' TERM
      touch working
      sleep 600 & wait

  - name: alarm
    command: until [ -e working ]; do sleep 0.1; done

  - name: urgent
    after: [alarm]
    priority: 10
    resources: {cpu: 2}
    command: echo "served first"
