"""Lists the RBAC rights that the node-manager needs. All are in Kubernetes's core group."""

from typing import NamedTuple


class Right(NamedTuple):
    """A verb on a resource, `everywhere` or only in the namespace of the jobs' pods."""

    verb: str
    resource: str
    everywhere: bool = False


RIGHTS = (
    Right("list", "nodes", everywhere=True),
    Right("watch", "nodes", everywhere=True),
    Right("list", "pods", everywhere=True),
    Right("watch", "pods", everywhere=True),
    Right("create", "pods"),
    Right("delete", "pods"),
    Right("patch", "pods"),
    Right("create", "pods/binding"),
    Right("get", "pods/log"),
)


def describe_missing(rights: list[Right], namespace: str) -> str:
    """Return a message that says which rights to grant, and how."""
    wanted = []
    for everywhere, role in ((True, "a ClusterRole"), (False, f"a Role in namespace {namespace}")):
        if named := [f"{r.verb} {r.resource}" for r in rights if r.everywhere == everywhere]:
            wanted.append(f"{role} that allows {', '.join(named)}")
    return f"this account lacks rights in Kubernetes: bind it to {' and '.join(wanted)}"
