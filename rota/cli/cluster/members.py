"""`rota cluster`: who belongs to a cluster. These commands run where its folder is."""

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

app = typer.Typer(help="Set a cluster up with TLS, and say who belongs.", no_args_is_help=True)

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Where to write the credentials. Default: NAME.rota."),
]


def _register(folder: Path | None) -> "MemberRegistry":
    from rota_services.access.members import MemberRegistry  # cryptography is slow to import

    return MemberRegistry(cluster_folder(folder))


@app.command()
def init(
    servers: Annotated[
        list[str],
        typer.Argument(metavar="HOST[:PORT]...", help="Where members reach each NATS server."),
    ],
    admin: Annotated[str | None, typer.Option(help="The first admin. Default: you.")] = None,
    bind: Annotated[
        str | None,
        typer.Option(metavar="IP", help="Listen only here. Default: all, or HOST if loopback."),
    ] = None,
    monitor: Annotated[
        bool, typer.Option("--monitor", help="Serve NATS's /healthz on loopback, at PORT + 4000.")
    ] = False,
    folder: Dir = None,
) -> None:
    """Make certificates and NATS's configuration in DIR. A log that is there is kept."""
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
    print_note(f"start {start}; then `rota cluster enrol NODE` and `rota cluster add PERSON`")


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="PERSON", help="Their login name on the nodes.")],
    role: Annotated[
        Literal["viewer", "submitter", "admin"], typer.Option(help="What they may do.")
    ] = "submitter",
    output: Output = None,
    folder: Dir = None,
) -> None:
    """Let a person in. Whoever may submit can run code on the nodes."""
    _admit(name, role, output, folder, "rota jobs")


@app.command()
def enrol(
    name: Annotated[
        str, typer.Argument(metavar="NODE", help="The name of the node, or of the fleet.")
    ],
    fleet: Annotated[
        bool,
        typer.Option("--fleet", help="For many nodes: its holder may speak for any node."),
    ] = False,
    output: Output = None,
    folder: Dir = None,
) -> None:
    """Let a node in."""
    _admit(name, "fleet" if fleet else "node", output, folder, "rota node-manager")


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(help="A name that `rota cluster members` lists.")],
    folder: Dir = None,
) -> None:
    """Shut a person or a node out, and close their connections. Their jobs go on."""
    register = _register(folder)
    member = register.revoke(name)
    _put_in_force(register)
    print(plain(f"revoked {member.role} {name}"))


@app.command()
def members(folder: Dir = None, json: Json = False) -> None:
    """List who belongs."""
    listed = _register(folder).read().members
    if json:
        print_json(listed)
    else:
        print_table(["NAME", "ROLE", "KEY"], [[each.name, each.role, each.key] for each in listed])


@app.command()
def reload(folder: Dir = None, json: Json = False) -> None:
    """Have this machine's servers read the members again, and ask each server if it has."""
    from rota_services.access.reloading import reload_servers

    statuses = asyncio.run(reload_servers(_register(folder)))
    if json:
        print_json(statuses)
    else:
        print_table(["SERVER", "MEMBERS"], statuses.items())
    if set(statuses.values()) != {"current"}:
        raise typer.Exit(1)


def _admit(name: str, role: Role, output: Path | None, folder: Path | None, then: str) -> None:
    from rota_services.node_manager.folder import file_name

    register = _register(folder)
    path = output or Path(f"{file_name(name)}.rota")
    register.add(name, role, path)
    print(plain(path), flush=True)
    print_note(f"copy it privately, and use it as in `ROTA_CREDENTIALS={path.name} {then}`")
    _put_in_force(register)


def _put_in_force(register: "MemberRegistry") -> None:
    from rota_services.access.reloading import reload_servers

    statuses = asyncio.run(reload_servers(register))
    for url, status in statuses.items():
        if status == "unreachable":
            print_note(f"{url} does not answer: the change holds there once it starts")
        elif status == "stale":
            print_note(
                f"the change is NOT yet in force at {url}: copy {register.nats_folder} there "
                "if need be, send its nats-server HUP twice, and check with `rota cluster reload`"
            )
    if "stale" in statuses.values():
        raise typer.Exit(1)
