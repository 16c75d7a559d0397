"""Measures what a container uses. Its cgroups vanish as it ends, so they are read while it runs."""

from msgspec.structs import replace

from rota_events.inputs import End
from rota_services.node_manager import cgroups


class ContainerMeter:
    """Reads `cgroup` if Rota made one for the container, and otherwise the runtime's cgroups."""

    def __init__(self, pid_file: str, cgroup: str) -> None:
        self._memory = cgroup or cgroups.of_container(pid_file, "memory")
        self._cpu = cgroup or cgroups.of_container(pid_file, "cpuacct")
        self._peak_bytes: int | None = None
        self._cpu_us: int | None = None

    def read(self) -> None:
        if self._memory:
            self._peak_bytes = cgroups.peak_memory_bytes(self._memory) or self._peak_bytes
        if self._cpu:
            self._cpu_us = cgroups.cpu_us(self._cpu) or self._cpu_us

    def add_usage(self, end: End) -> End:
        return replace(end, peak_memory_bytes=self._peak_bytes, cpu_us=self._cpu_us)
