# The count takes four seconds and is warned after three, so it checkpoints and is queued again.
jobs:
  - name: count
    command: python3 count.py 40
    time_limit: 10s
    signal: USR1@7s
    requeue_on: 85
