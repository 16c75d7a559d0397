"""Rules of one's own, for `rota check --rules examples/rules.py`."""

from rota_replay.check import rule


@rule("two-to-a-node", "allocation.made")
def two_to_a_node(fact, books):
    """A node is given a third allocation."""
    node = books.nodes.get(fact.node)
    if node and len(node.allocations) >= 2:
        return f"Node {node.name} already has two allocations.", list(node.allocations.values())
    return None
