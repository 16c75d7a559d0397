# An update ends the job's own promise, and is named when it delays another's. A retry with more
# time brings back the job that the failure cancelled.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 3}}
  - {at: 0, type: job.submit, name: slow, resources: {cpu: 2}, time_limit: 60, duration: 90}
  - {at: 0, type: job.submit, name: report, after: slow, duration: 1}
  - {at: 1, type: job.submit, name: huge, resources: {cpu: 9}, time_limit: 100, duration: 100}
  - {at: 2, type: job.submit, name: wide, resources: {cpu: 3}, time_limit: 10, duration: 10}
  - {at: 3, type: job.update, name: huge, resources: {cpu: 1}}
  - {at: 4, type: job.update, name: wide, time_limit: 20}
  - {type: expect, facts: [{type: job.unreserved, job: wide}, {type: job.updated, job: wide}]}
  - {at: 70, type: job.retry, name: slow, time_limit: 2m}
  - {type: expect, facts: [{type: job.finished, job: report, outcome: succeeded}]}
