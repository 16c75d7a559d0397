# A poll looked at the machine that its clone had replaced, and found nothing there.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 6}}
  - {at: 16, type: job.submit, name: w1}
  - {at: 50, type: node.remove, node: n1}
  - {at: 46, type: node.clone, node: n1, for: 45}
  - {at: 69.402596, type: node.poll, node: n1}
