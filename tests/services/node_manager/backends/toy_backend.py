"""A whole back end in one file, and a `rota` command that has it registered.

It runs nothing: each job exits at once, with its number of arguments as its exit code.
"""

from rota_events.inputs import End, Report
from rota_events.model.capabilities import Capabilities
from rota_services.node_manager.backends.commands import Launch
from rota_services.node_manager.backends.interface import Backend
from rota_services.node_manager.backends.registry import BACKENDS, Registration
from rota_services.node_manager.shell import serve_this_machine


def prepare(settings):
    return serve_this_machine(settings, ToyBackend())


class ToyBackend(Backend):
    capabilities = Capabilities(container_runtime="toybox", outside_queue="ToyQueue")

    async def open(self, deliver):
        self._deliver = deliver
        return []

    def carry_out(self, commands):
        for order in (each.order for each in commands if isinstance(each, Launch)):
            end = End(how="exited", exit_code=len(order.spec.command))
            report = Report(allocation=order.allocation, token=order.token, started=True, end=end)
            self._deliver([report])

    async def close(self):
        self._deliver = None


if __name__ == "__main__":
    BACKENDS["toy"] = Registration("toy_backend")

    from rota.cli.main import main

    main()
