"""Slurm's errors, in the words of the installed Slurm's own list."""

import ctypes
from pathlib import Path

import pytest

from rota_services.node_manager.backends.slurm.records import end_of_refusal
from rota_services.node_manager.backends.slurm.site import parse_site
from rota_services.providers.allocation import granted_memory
from rota_services.slurm.listing import FIELD_END, JOB_END, parse_listing
from rota_services.slurm.requests import SlurmError

NUMBERS = {  # from slurm_errno.h
    "passing": """1000 1001 1002 1003 1004 1007 1008 1012 1013 1800 1801 1802 1803 2007 2015 2016
        2019 2027 2037 2056 2059 2068 2070 2079 2101 2105 2118 2131 5000 5001 5002 5003 5004 5005
        6000 6002 7000""",
    "job": "2005 2014 2025 2041 2044 2050 2051 2069 2072 2115 2122",
    "node": "1005 2000 2001 2002 2003 2004 2010 2018 2029 2045 2048 2052 2053 2057 2066 2120",
}


def kind_of(words):
    message = f"sbatch: error: Batch job submission failed: {words}"
    return end_of_refusal(message).blame if SlurmError(message).refused else "passing"


@pytest.mark.parametrize("kind", NUMBERS)
def test_each_of_slurms_errors_is_passing_or_has_the_right_blame(kind):
    library = next(Path("/usr/lib").glob("*/slurm*/libslurmfull.so"), None)
    describe = ctypes.CDLL(library or pytest.skip("needs Slurm")).slurm_strerror
    describe.restype = ctypes.c_char_p
    texts = [describe(int(number)).decode() for number in NUMBERS[kind].split()]
    assert {text: kind_of(text) for text in texts} == dict.fromkeys(texts, kind)


def test_the_rate_limit_of_later_versions_is_passing():
    assert kind_of("Rate limit exceeded, please retry later") == "passing"


def test_an_exit_code_that_is_not_set_leaves_a_listing_readable():
    listing = parse_listing(FIELD_END.join(["7", "FAILED", "1", "0", "", "None", "a"]) + JOB_END)
    assert ([job.id for job in listing.jobs], listing.unreadable) == (["7"], 0)


@pytest.mark.parametrize("gres", ["gpu:4", "gpu:a100:4(S:0-1)", "gpu:a100:no_consume:4"])
def test_gpus_are_counted(gres):
    site = parse_site("", f"n1|all*|8|1000|infinite|{gres}|", [])
    assert site.total["gpu_milli"] == 4000


def test_a_pools_node_offers_only_the_memory_that_slurm_gave_it(monkeypatch):
    assert granted_memory({"SLURM_MEM_PER_NODE": "100"}) == 100 << 20
    assert granted_memory({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "3"}) == 300 << 20
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    whole = granted_memory({"SLURM_CPUS_ON_NODE": "8"})
    assert granted_memory({"SLURM_CPUS_ON_NODE": "2"}) == whole // 4
