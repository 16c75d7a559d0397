"""`rota cluster`: sets up access control, and manages the cluster's members.

These commands run on the machine that has the cluster's folder.
"""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rota.cli.support.options import Dir, Json
from rota.cli.support.output import plain, print_json, print_note, print_table
from rota_events.bus.connection import TOKEN_FILE, local_user
from rota_events.bus.credentials import Role
from rota_events.folder import cluster_folder

if TYPE_CHECKING:
    from rota_services.access.members import MemberRegistry

app = typer.Typer(
    help="Set up TLS, and manage which people and nodes have access.", no_args_is_help=True
)

Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        envvar="ROTA_KEY_OUTPUT",
        help="The credentials file to write, or - for standard output. Default: NAME.rota in the "
        "current folder.",
        metavar="FILE",
    ),
]
Wait = Annotated[
    int,
    typer.Option(
        "--wait",
        envvar="ROTA_RELOAD_WAIT",
        help="How long to wait for a NATS server on another machine, or in another container, to "
        "read the change.",
        metavar="SECONDS",
        min=0,
        max=3600,
    ),
]


def _register(folder: Path | None) -> "MemberRegistry":
    from rota_services.access.members import MemberRegistry  # cryptography is slow to import

    return MemberRegistry(cluster_folder(folder))


@app.command()
def init(
    servers: Annotated[
        list[str],
        typer.Argument(
            metavar="HOST[:PORT]...",
            help="The address at which other machines reach the NATS server. The default port is "
            "4222. Give several addresses for a cluster of NATS servers.",
        ),
    ],
    admin: Annotated[
        str | None,
        typer.Option(
            help="The login name of the first admin. Default: your own.", metavar="PERSON"
        ),
    ] = None,
    bind: Annotated[
        str | None,
        typer.Option(
            metavar="IP",
            help="The only IP address on which NATS listens. Default: every interface, or only "
            "HOST if that is a loopback address.",
        ),
    ] = None,
    monitor: Annotated[
        bool,
        typer.Option(
            "--monitor", help="Make NATS serve its own /healthz on loopback, at its port plus 4000."
        ),
    ] = False,
    folder: Dir = None,
) -> None:
    """Set a cluster up so that other machines can join it, with TLS and credentials.

    This writes certificates and a configuration for each NATS server into DIR, and prints the path
    of each configuration. A log that is already in DIR is kept.

    \b
    Example:
      rota cluster init head.lab.example
    """
    from rota_services.access.servers import parse_server
    from rota_services.launch.up import only_one_in

    register = _register(folder)
    hosts = [parse_server(address, bind, monitor) for address in servers]
    with only_one_in(register.folder):
        register.create(hosts, local_user() if admin is None else admin)
        (register.folder / TOKEN_FILE).unlink(missing_ok=True)
    for number in range(1, len(hosts) + 1):
        print(plain(register.configuration(number)))
    start = "`rota up`" if len(hosts) == 1 else "a nats-server on each of these files"
    print_note(
        f"next, start {start}. Then give access to each node with `rota cluster enrol NODE`, and "
        "to each person with `rota cluster add PERSON`"
    )


@app.command()
def add(
    name: Annotated[
        str, typer.Argument(metavar="PERSON", help="The person's login name on the nodes.")
    ],
    role: Annotated[
        Literal["viewer", "submitter", "admin"],
        typer.Option(
            help="A viewer may read the log. A submitter may also submit jobs and change their "
            "own. An admin may change any job, any node and the configuration."
        ),
    ] = "submitter",
    output: Output = None,
    wait: Wait = 0,
    folder: Dir = None,
) -> None:
    """Give a person access to the cluster, and write their credentials file.

    Anybody who may submit jobs can run code on the nodes.
    """
    _admit(name, role, output, wait, folder, "rota jobs")


@app.command()
def enrol(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NODE", help="The node's name or, with --fleet, a name for the group of nodes."
        ),
    ],
    fleet: Annotated[
        bool,
        typer.Option(
            "--fleet",
            help="Write one credentials file for many nodes whose names are not known yet. Whoever "
            "has the file can act as any node.",
        ),
    ] = False,
    output: Output = None,
    wait: Wait = 0,
    folder: Dir = None,
) -> None:
    """Give a node access to the cluster, and write its credentials file."""
    _admit(name, "fleet" if fleet else "node", output, wait, folder, "rota node-manager")


@app.command()
def revoke(
    name: Annotated[
        str,
        typer.Argument(
            help="The person or node, as `rota cluster members` lists it.", metavar="NAME"
        ),
    ],
    wait: Wait = 0,
    folder: Dir = None,
) -> None:
    """Take away the access of a person or a node, and close their connections.

    Their jobs keep running.
    """
    register = _register(folder)
    member = register.revoke(name)
    _reload_servers(register, wait)
    print(plain(f"revoked {member.role} {name}"))


@app.command()
def members(folder: Dir = None, json: Json = False) -> None:
    """List the people and nodes that have access to the cluster."""
    listed = _register(folder).read().members
    if json:
        print_json(listed)
    else:
        print_table(["NAME", "ROLE", "KEY"], [[each.name, each.role, each.key] for each in listed])


@app.command()
def reload(folder: Dir = None, json: Json = False, wait: Wait = 0) -> None:
    """Make the NATS servers on this machine read the list of members again.

    Every server of the cluster is then listed as current, stale or unreachable. The exit status is
    1 unless they are all current.
    """
    from rota_services.access.reloading import reload_servers

    statuses = asyncio.run(reload_servers(_register(folder), wait))
    if json:
        print_json(statuses)
    else:
        print_table(["SERVER", "MEMBERS"], statuses.items())
    if set(statuses.values()) != {"current"}:
        raise typer.Exit(1)


@app.command()
def rewrite(folder: Dir = None) -> None:
    """Write the NATS servers' configuration again, without changing the members.

    After an upgrade, this gives the members the subjects that the new version has added. Then run
    `rota cluster reload`. `rota up` does both by itself.
    """
    _register(folder).rewrite()


def _admit(
    name: str, role: Role, output: Path | None, wait: int, folder: Path | None, then: str
) -> None:
    """Add a member, write their credentials, and suggest `then` as a first command."""
    from rota_services.node_manager.folder import file_name

    register = _register(folder)
    path = Path(f"{file_name(name)}.rota")
    if output == Path("-"):
        register.admit(name, role, lambda text: print(text, end="", flush=True))
        advice = "the output is a secret: keep it in a file with mode 600, and copy that"
    else:
        path = output or path
        register.add(name, role, path)
        print(plain(path), flush=True)
        advice = "this file is a secret: copy it"
    print_note(
        f"{advice} to its owner privately. They use it like this: "
        f"`ROTA_CREDENTIALS={path.name} {then}`"
    )
    _reload_servers(register, wait)


def _reload_servers(register: "MemberRegistry", wait: int) -> None:
    """Reload the servers, and exit with status 1 if one still has the old members."""
    from rota_services.access.reloading import reload_servers

    statuses = asyncio.run(reload_servers(register, wait))
    for url, status in statuses.items():
        if status == "unreachable":
            print_note(
                f"{url} does not answer: the change will take effect there when that server starts"
            )
        elif status == "stale":
            print_note(
                f"the change is NOT yet in force at {url}: copy {register.nats_folder} there "
                "if need be, send its nats-server HUP twice, and check with `rota cluster reload`"
            )
    if "stale" in statuses.values():
        raise typer.Exit(1)
