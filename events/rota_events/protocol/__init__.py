"""What travels between clients and workers, and on which subjects.

| Module     | Holds                                                   |
|------------|---------------------------------------------------------|
| subjects   | The address of every kind of message                    |
| messages   | Orders, heartbeats and replies                          |
| queries    | The questions that change nothing, and their answers    |
| views      | Jobs, nodes and queues as users see them                |
| details    | One job in full, as `rota show` prints it               |
| publishing | The test events that `rota publish` sends               |
| terminals  | What `rota shell` and a node say to each other          |
| wire       | Encoding and decoding                                   |
"""
