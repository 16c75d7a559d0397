"""Reads home-made.jsonl: `rota check home-made.jsonl --reader reader.py`."""

REASONS = {"STOPPED_BY_RM": "exited", "PREEMPTED_BY_SCHEDULER": "preempted"}


def read(line, log):
    event = line.fields
    log.at(event["ts"])
    match event["event"]:
        case "NodeAdded":
            log.node_joined(event["nodeID"], event["allocatable"])
        case "NodeRemoved":
            log.node_removed(event["nodeID"])
        case "AskAdded":
            log.submitted(event["allocationKey"], event["resource"], queue=event["queueName"])
        case "Allocated":
            log.allocated(event["allocationKey"], event["nodeID"], event["resource"])
        case "Released":
            log.released(event["allocationKey"], REASONS[event["terminationType"]])
