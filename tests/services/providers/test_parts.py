import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events.bus.connection import Connection
from rota_events.errors import BadInput
from rota_events.files.config import read_config
from rota_events.model.config import PoolConfig
from rota_events.protocol.messages import PoolOrder
from rota_services.providers.command import CommandProvider
from rota_services.providers.core import EpochFence, MachineRequest, has_vanished, next_step
from rota_services.providers.provider import ProviderError, WatcherSite

CONFIG = PoolConfig(provider="local", capacity={"cpu_milli": 1000})
CLAIMS = st.builds(
    MachineRequest,
    stage=st.sampled_from(["free", "asked", "made", "spent"]),
    until_us=st.integers(0, 3),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(["create", "destroy"]), CLAIMS, st.booleans(), st.integers(0, 3))
def test_nothing_is_asked_for_twice_or_called_gone_too_soon(action, request, listed, began_us):
    order = PoolOrder(action=action, cluster="c", epoch=1, node="p-1", pool="p", config=CONFIG)
    step = next_step(order, request, listed, began_us)
    assert (step == "create") == (action == "create" and request.stage == "free" and not listed)
    if step in ("gone", "error") or has_vanished(request, listed, began_us):
        assert not listed and began_us >= request.until_us


def test_a_lower_epoch_is_ignored_within_its_cluster():
    epochs = EpochFence()
    heard = [("a", 2), ("a", 1), ("b", 1), ("a", 2), ("a", 3), ("a", 2)]
    assert [epochs.is_current(*each) for each in heard] == [True, False, True, True, True, False]


def provider(tmp_path, **options):
    site = WatcherSite(
        "here", tmp_path, Connection(url="nats://u:secret@127.0.0.1:1", user="u", token="s3")
    )
    config = PoolConfig(provider="command", capacity={"cpu_milli": 1000}, options=options)
    return CommandProvider(site, "c", "p", config)


@pytest.mark.parametrize(
    ("command", "outcome", "words"),
    [
        ("exit 80", "quota", "status 80"),
        ("exit 82", "rate-limit", "status 82"),
        ("echo oh no >&2; exit 1", "error", "status 1: oh no"),
    ],
)
async def test_exit_codes(tmp_path, command, outcome, words):
    with pytest.raises(ProviderError, match=words) as failure:
        await provider(tmp_path, create=command).create("p-1")
    assert failure.value.outcome == outcome


async def test_a_command_that_hangs_is_killed(tmp_path):
    with pytest.raises(ProviderError, match="killed after"):
        await provider(tmp_path, list="sleep 600", timeout="0.1s").listing()


@pytest.mark.parametrize("line", ["rota-c-p-1 RUNNING", '"rota-c-p-1",', "zone/rota-c-p-1"])
async def test_a_listing_in_another_form_is_no_listing(tmp_path, line):
    with pytest.raises(ProviderError, match="one name a line"):
        await provider(tmp_path, list=["echo", line]).listing()


async def test_a_command_gets_the_path_of_the_secret_and_not_the_secret(tmp_path):
    await provider(tmp_path, create=f"env | grep ^ROTA_ >{tmp_path}/env").create("p-1")
    given = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert (given["ROTA_MACHINE"], given["ROTA_URL"]) == ("rota-c-p-1", "nats://127.0.0.1:1")
    token = tmp_path / given["ROTA_TOKEN_FILE"]
    assert (token.read_text(), token.stat().st_mode & 0o777) == ("s3", 0o600)
    assert "s3" not in given.values()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("provider: command, options: {create: up}", "needs the options list, destroy"),
        ("provider: command, options: {create: [], list: a, destroy: b}", "takes a command"),
        ("provider: local, options: {create: up}", "no option 'create'"),
        ("provider: local, options: {pol: 1s}", "did you mean 'poll'"),
        ("provider: local, options: {poll: 0}", "above zero"),
        ("provider: local, options: {dir: here}", "an absolute path"),
        ("provider: local, options: {url: 'nats://s@h'}", "no secret"),
        ("provider: local, options: {env: [ROTA_TOKEN=x]}", "ROTA_TOKEN_FILE"),
        ("provider: local, labels: {a: b c}", "two words"),
        ("provider: slurm", "needs a `lifetime`"),
        ("provider: slurm, lifetime: 1h, options: {sbatch: [-p, x]}", "long options"),
    ],
)
def test_options_are_checked_with_the_configuration(tmp_path, fields, words):
    path = tmp_path / "config.yaml"
    path.write_text(f"pools:\n  p: {{capacity: {{cpu: 1}}, {fields}}}\n")
    with pytest.raises(BadInput, match=f"config.yaml:2:.*{words}"):
        read_config(path)
