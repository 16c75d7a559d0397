"""Makes the node-manager's requests to the API server.

The client library finds the cluster, logs in and connects. Answers are read as plain JSON, which is
many times quicker than building the library's objects.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes_asyncio import client, config
from kubernetes_asyncio.config.incluster_config import SERVICE_TOKEN_FILENAME

from rota_events.errors import BadInput
from rota_services.node_manager.backends.kubernetes.objects import FINALIZER, Object
from rota_services.node_manager.backends.kubernetes.rights import Right

CALL_TIMEOUT_S = 20
WATCH_S = 120
"""A watch ends after this long, so that a connection which died in silence is not trusted."""
PAGE = 500
CALLS_AT_ONCE = 32
_MERGE = {"Content-Type": "application/strategic-merge-patch+json"}
_REMOVE_FINALIZERS = "$deleteFromPrimitiveList/finalizers"
NO_KUBECONFIG = (
    "--backend kubernetes finds no cluster: there is no kubeconfig at {paths}. "
    "Set KUBECONFIG to one, or run the node-manager in a pod with a service account"
)


class ApiError(Exception):
    """A request failed. `status` is HTTP's, or 0 if no answer came and it may yet take effect."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def find_kubeconfig() -> str | None:
    """Return the kubeconfig's paths as kubectl would, None in a pod, or else raise BadInput."""
    paths = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    if any(os.path.exists(path) for path in paths.split(os.pathsep)):
        return paths
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    raise BadInput(NO_KUBECONFIG.format(paths=paths))


@asynccontextmanager
async def connect(kubeconfig: str | None, namespace: str) -> AsyncIterator["Api"]:
    """Give the API of the kubeconfig's cluster, or with None of this pod's, or raise BadInput."""
    settings, loader = client.Configuration(), None
    try:
        if kubeconfig:
            loader = await config.load_kube_config(kubeconfig, None, settings, persist_config=False)
            own = loader.current_context["context"].get("namespace", "default")
        else:
            config.load_incluster_config(settings)
            own = Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
        settings.connection_pool_maxsize = 0  # No limit: each running job's log takes one.
        connection = client.ApiClient(settings)
    except Exception as error:  # The library lets through whatever a malformed file causes.
        source = f"the kubeconfig {kubeconfig}" if kubeconfig else "this pod's service account"
        raise BadInput(f"cannot use {source}: {error}") from None
    renewing = asyncio.create_task(config.refresh_token(loader, settings)) if loader else None
    try:
        async with connection:
            yield Api(connection, namespace or own)
    finally:
        if renewing:
            renewing.cancel()


class Api:
    """One cluster's API server. Every method may raise ApiError. Jobs' pods go in `namespace`."""

    def __init__(self, connection: Any, namespace: str) -> None:
        self.namespace = namespace
        self.server: str = connection.configuration.host
        self._connection = connection
        self._call_slots = asyncio.Semaphore(CALLS_AT_ONCE)

    async def allows(self, right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        asked = {"verb": right.verb, "resource": resource, "subresource": subresource}
        asked["namespace"] = "" if right.everywhere else self.namespace
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = await self._call("POST", path, {"spec": {"resourceAttributes": asked}})
        return bool(review["status"]["allowed"])

    async def list(self, kind: str, **selectors: str) -> tuple[list[Object], str]:
        """Return the objects as they are now, and the version from which to watch them.

        No version is asked for, since with one the server may answer from a stale cache.
        """
        items, query = [], {**selectors, "limit": str(PAGE)}
        while True:
            page = await self._call("GET", f"/api/v1/{kind}", **query)
            items += page["items"]
            if not (more := page["metadata"].get("continue")):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = more

    async def watch(
        self, kind: str, version: str, **selectors: str
    ) -> AsyncIterator[tuple[Object, bool]]:
        """Yield each changed object, and whether it is gone, until the watch ends or breaks."""
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": str(WATCH_S)}
        timeout = aiohttp.ClientTimeout(total=WATCH_S + CALL_TIMEOUT_S)
        with suppress(ApiError):
            async with self._open(
                "GET", f"/api/v1/{kind}", None, query | selectors, timeout
            ) as got:
                async for line in got.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return
                    yield event["object"], event["type"] == "DELETED"

    async def create_pod(self, namespace: str, pod: Object, **query: str) -> Object:
        return await self._call("POST", _pods(namespace), pod, fieldValidation="Strict", **query)

    async def bind_pod(self, namespace: str, name: str, uid: str, node: str) -> None:
        binding = {"metadata": {"name": name, "uid": uid}, "target": {"kind": "Node", "name": node}}
        await self._call("POST", f"{_pods(namespace)}/{name}/binding", binding)

    async def delete_pod(self, namespace: str, name: str, uid: str) -> None:
        path = f"{_pods(namespace)}/{name}"
        await self._call("DELETE", path, {"preconditions": {"uid": uid}})
        await self._call("PATCH", path, {"metadata": {_REMOVE_FINALIZERS: [FINALIZER]}})

    async def read_log(self, namespace: str, name: str, **query: str) -> AsyncIterator[bytes]:
        timeout = aiohttp.ClientTimeout(
            connect=CALL_TIMEOUT_S, sock_read=WATCH_S if "follow" in query else CALL_TIMEOUT_S
        )
        async with self._open("GET", f"{_pods(namespace)}/{name}/log", None, query, timeout) as got:
            async for chunk in got.content.iter_any():
                yield chunk

    async def _call(
        self, method: str, path: str, body: Object | None = None, /, **query: str
    ) -> Object:
        timeout = aiohttp.ClientTimeout(total=CALL_TIMEOUT_S)
        async with self._call_slots, self._open(method, path, body, query, timeout) as got:
            answer: Object = json.loads(await got.read())
            return answer

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: dict[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            response = await self._connection.call_api(
                path,
                method,
                query_params=list(query.items()),
                header_params=_MERGE if method == "PATCH" else None,
                body=body,
                auth_settings=["BearerToken"],
                _preload_content=False,
                _request_timeout=timeout,
            )
            async with response:
                if not response.ok:
                    raise ApiError(_complaint(await response.read()), response.status)
                yield response
        except (aiohttp.ClientError, OSError, ValueError) as error:  # A time-out is an OSError.
            cause = str(error) or "it timed out"
            raise ApiError(f"Kubernetes's API server does not answer: {cause}") from None


def _pods(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def _complaint(body: bytes) -> str:
    try:
        said = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):
        said = body.decode(errors="replace").strip()
    return f"Kubernetes says: {said[:1000]}"
