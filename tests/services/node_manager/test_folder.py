"""What tells a reboot of a machine from a clone of it, and which name a node takes."""

import os
from contextlib import ExitStack

import pytest

from rota_services.node_manager.folder import (
    BOOT_ID,
    locate,
    lock_node_folder,
    node_folder,
    numbered_name,
)

MACHINE = {
    BOOT_ID: "first boot",
    "etc/machine-id": "one",
    "sys/class/dmi/id/product_uuid": "one",
    "sys/class/net/eth0/device": "",
    "sys/class/net/eth0/address": "52:54:00:00:00:01",
    "sys/class/net/eth0/addr_assign_type": "0",
    "sys/class/net/usb0/device": "",
    "sys/class/net/usb0/address": "random",
    "sys/class/net/usb0/addr_assign_type": "1",
    "sys/class/net/docker0/address": "virtual",
    "sys/class/net/docker0/addr_assign_type": "0",
}
REBOOT = {BOOT_ID: "second boot"}


def location(root, changes):
    for name, text in (MACHINE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return locate(root, os.stat(root), root)


@pytest.mark.parametrize(
    ("changes", "is_the_same"),
    [
        (REBOOT, True),
        (REBOOT | {"sys/class/net/usb0/address": "x", "sys/class/net/docker0/address": "y"}, True),
        ({"etc/machine-id": "a new container"}, True),
        (REBOOT | {"sys/class/net/eth0/address": "52:54:00:00:00:02"}, False),
        (REBOOT | {"sys/class/dmi/id/product_uuid": "two"}, False),
        (REBOOT | {"etc/machine-id": "two"}, False),
    ],
)
def test_a_reboot_keeps_the_lock_and_a_clone_does_not(tmp_path, changes, is_the_same):
    assert location(tmp_path, {}).shares_lock_with(location(tmp_path, changes)) == is_the_same


def test_a_numbered_name_is_the_lowest_that_no_running_manager_has(tmp_path):
    with lock_node_folder(node_folder(tmp_path, "n-2")), ExitStack() as first:
        assert first.enter_context(numbered_name(tmp_path, "n")) == "n-1"
        with numbered_name(tmp_path, "n") as third:
            first.close()
            with numbered_name(tmp_path, "n") as replacement:
                assert (replacement, third) == ("n-1", "n-3")
