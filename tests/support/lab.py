"""A cluster with members, as `rota cluster` sets it up, on loopback."""

from contextlib import asynccontextmanager

import pytest

from rota import Client
from rota_events.bus.connection import read_connection
from rota_events.bus.nats import NatsBus
from rota_services.access.members import MemberRegistry
from tests.support.cluster import PATIENCE, Cluster
from tests.support.ports import free_port


class Lab(Cluster):
    def init(self, admin="boss"):
        self.register = MemberRegistry(self.folder)
        self.rota("cluster", "init", f"127.0.0.1:{free_port()}", "--admin", admin)
        return self

    def file(self, name):
        return self.folder.with_name(f"{name.encode().hex()[:100]}.rota")

    def add(self, **roles):
        """Without telling a running server."""
        for name, role in roles.items():
            self.register.add(name, role, self.file(name))
        return self

    def env_of(self, name):
        """As on another machine, which has nothing but that member's file."""
        elsewhere = self.file(name).with_suffix(".home")
        return self.env | {"ROTA_DIR": str(elsewhere), "ROTA_CREDENTIALS": str(self.file(name))}

    def run_as(self, name, *arguments, **options):
        return self.rota(*arguments, env=self.env_of(name), cwd="/", **options)

    def node(self, name, *options):
        own, self.env = self.env, self.env_of(name)
        try:
            return self.worker("node-manager", "--cpu", "2", "--containers", "none", *options)
        finally:
            self.env = own

    @asynccontextmanager
    async def bus_of(self, name):
        path = self.register.worker_credentials if name == "worker" else self.file(name)
        bus = await NatsBus.connect(read_connection(path))
        try:
            yield bus
        finally:
            await bus.close()

    @asynccontextmanager
    async def client_of(self, name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ROTA_CREDENTIALS", str(self.file(name)))
            client = await Client(patience=PATIENCE).__aenter__()
        try:
            yield client
        finally:
            await client.__aexit__()
