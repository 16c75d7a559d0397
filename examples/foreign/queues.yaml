# Made for the manual and the tests, in the format of YuniKorn's queues.yaml.
partitions:
  - name: default
    nodesortpolicy: {type: binpacking}
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: batch
            resources:
              guaranteed: {vcore: 1}
              max: {vcore: 3, memory: 8Gi}
            properties:
              preemption.delay: 10s
              application.sort.policy: fair
