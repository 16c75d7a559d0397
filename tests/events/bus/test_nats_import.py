import subprocess
import sys

PROGRAM = """
import sys
import rota_events.bus.nats, nats
assert not {"aiohttp", "multidict", "nats.js"} & sys.modules.keys()
session, context = nats.aio.transport.aiohttp.ClientSession, nats.NATS().jetstream()
import aiohttp.web, nats.js.kv
assert session is aiohttp.ClientSession and type(context) is nats.js.JetStreamContext
"""


def test_the_slow_parts_of_nats_are_loaded_on_use_and_a_program_gets_the_real_ones():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
