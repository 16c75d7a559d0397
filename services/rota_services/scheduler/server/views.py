"""Builds the views of pools, which need the core's help."""

from rota_events.protocol.messages import PoolOrder
from rota_events.protocol.queries import Pools, PoolView
from rota_events.state import State
from rota_events.state.entities import Pool
from rota_services.scheduler.core import pool_orders


def view_pools(state: State) -> Pools:
    """Return the pools, as their providers and `rota doctor` need to see them."""
    orders = pool_orders(state)
    return Pools(
        cluster=state.snapshot.cluster,
        epoch=state.snapshot.epoch,
        pools={name: _view_pool(state, pool, orders) for name, pool in sorted(state.pools.items())},
    )


def _view_pool(state: State, pool: Pool, orders: list[PoolOrder]) -> PoolView:
    wanted = [name for name in pool.machines if name in state.nodes]
    return PoolView(
        config=pool.config,
        dropped=pool.dropped,
        blocked=pool.blocked,
        blocked_detail=pool.blocked_detail,
        blocked_until_us=pool.blocked_until_us,
        machines=list(pool.machines),
        wanted=wanted,
        made=[name for name in wanted if state.nodes[name].mode != "requested"],
        orders=[order for order in orders if order.pool == pool.name],
    )
