"""Logging in to a NATS server that somebody else configured."""

import base64
import hashlib
import json
import os

import nkeys
import pytest

from rota_events.bus.connection import find_connection, read_connection, without_secret
from rota_events.bus.login import Refused
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, Unreachable
from rota_services.access.keys import new_certificates
from rota_services.launch.nats_server import find_nats_server
from tests.support.cluster import eventually, listens
from tests.support.lab import Lab
from tests.support.ports import free_port

SECRET = "hush-hush"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ROTA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ROTA_DIR", str(tmp_path / "none"))
    with Lab(tmp_path / "head") as lab:
        yield lab


def serve(lab, settings):
    port, path = free_port(), lab.folder.with_suffix(".conf")
    path.write_text(f'listen: "127.0.0.1:{port}"\n{settings}')
    lab.spawn([find_nats_server(), "--config", path])
    eventually(lambda: listens(port))
    return f"nats://127.0.0.1:{port}"


async def log_in(url):
    bus = await NatsBus.connect(find_connection(url=url))
    await bus.close()
    return bus.user


async def test_a_password_over_tls_with_a_client_certificate(lab, tmp_path, monkeypatch):
    for name, pem in new_certificates(["127.0.0.1"])._asdict().items():
        (tmp_path / name).write_text(pem)
    url = serve(
        lab,
        f'authorization {{ user: ann, password: "{SECRET}" }}\n'
        f'tls {{ cert_file: "{tmp_path}/server", key_file: "{tmp_path}/server_key", '
        f'ca_file: "{tmp_path}/authority", verify: true, timeout: 60 }}',
    )
    monkeypatch.setenv("ROTA_USER", "ann")
    monkeypatch.setenv("ROTA_PASSWORD", SECRET + "!")
    with pytest.raises(Unreachable, match=r"not trusted.*ROTA_TLS_CA"):
        await log_in(url)
    for variable, name in (("CA", "authority"), ("CERT", "server"), ("KEY", "server_key")):
        monkeypatch.setenv(f"ROTA_TLS_{variable}", str(tmp_path / name))
    with pytest.raises(Refused) as refusal:
        await log_in(url)
    assert SECRET not in str(refusal.value)
    (tmp_path / "password").write_text(SECRET + "\n")
    monkeypatch.setenv("ROTA_PASSWORD_FILE", str(tmp_path / "password"))
    assert await log_in(url) == "ann"


def key_pair(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def signed(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    body |= {"jti": hashlib.sha256(subject.public_key).hexdigest(), "nats": claims | {"version": 2}}
    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    text = b".".join(encoded(json.dumps(each).encode()) for each in (head, body))
    return (text + b"." + encoded(issuer.sign(text))).decode()


async def test_a_nats_credentials_file(lab, tmp_path, monkeypatch):
    operator = key_pair(nkeys.PREFIX_BYTE_OPERATOR)
    account, user = key_pair(nkeys.PREFIX_BYTE_ACCOUNT), key_pair(nkeys.PREFIX_BYTE_USER)
    limits = {"subs": -1, "data": -1, "payload": -1}
    claims = signed(operator, account, type="account", limits=limits | {"conn": -1})
    url = serve(
        lab,
        f'operator: "{signed(operator, operator, type="operator")}"\nresolver: MEMORY\n'
        f'resolver_preload {{ {account.public_key.decode()}: "{claims}" }}',
    )
    with pytest.raises(Refused):
        await log_in(url)
    (tmp_path / "creds").write_text(
        f"-----BEGIN NATS USER JWT-----\r\n{signed(account, user, type='user', **limits)}\r\n"
        "------END NATS USER JWT------\r\n\r\n"
        f"-----BEGIN USER NKEY SEED-----\r\n{user.seed.decode()}\r\n------END USER NKEY SEED------"
    )
    monkeypatch.setenv("ROTA_CREDENTIALS", str(tmp_path / "creds"))
    assert await log_in(url)


async def test_a_member_believes_only_its_own_cluster(lab, tmp_path):
    lab.init().add(ann="viewer")
    other = Lab(tmp_path / "other").init()
    lab.spawn([find_nats_server(), "--config", other.register.configuration(1)])
    (server,) = other.register.read().servers
    eventually(lambda: listens(server.port))
    for url, reason in ((server.url, "another cluster"), (serve(lab, ""), "offers no TLS")):
        with pytest.raises(Unreachable, match=reason):
            await NatsBus.connect(read_connection(lab.file("ann"), url))


async def test_a_bad_file_is_named_and_not_quoted(lab, monkeypatch):
    path = lab.init().add(ann="viewer").file("ann")
    sound = json.loads(path.read_text())
    monkeypatch.setenv("ROTA_CREDENTIALS", str(path))
    for field in ("role", "seed", "authority"):
        path.write_text(json.dumps(sound | {field: SECRET}))
        with pytest.raises(BadInput) as refusal:
            await log_in(None)
        assert SECRET not in str(refusal.value)
    path.chmod(0o644)
    with pytest.raises(BadInput, match="chmod 600"):
        find_connection()
    monkeypatch.setenv("ROTA_CREDENTIALS", SECRET)
    with pytest.raises(BadInput, match="names a file that is missing"):
        find_connection()


@pytest.mark.parametrize("secret", ["a:b", "token", "a:b/c", "a:b@c"])
def test_an_address_is_shown_without_its_secret(secret):
    assert without_secret(f"tls://{secret}@h:1,{secret}@i,nats://j") == "tls://h:1,i,nats://j"
