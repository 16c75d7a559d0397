"""joblib's back end `rota`. Importing this module registers it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import register_parallel_backend
from joblib._parallel_backends import AutoBatchingMixin
from joblib.parallel import ParallelBackendBase

from rota.client.blocking import connect
from rota.client.specs import job_spec
from rota.executor.executor import Executor
from rota_events.errors import BadInput
from rota_events.model.resources import copies

EXECUTORS_OWN = ("folder", "python", "dir", "url")
FOR_LOCAL_BACKENDS = ("max_nbytes", "mmap_mode", "temp_folder", "verbose", "context")
"""What `Parallel` passes to every back end, though it concerns processes on one machine."""
MOST_JOBS_ON_A_NODE = 10_000


class RotaBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Runs each of joblib's batches as a job. `options` are those of `rota.Executor`.

    At most `n_jobs` jobs are in the cluster at once. The default, -1, is as many as its nodes hold.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True
    # Each batch pays for the start of a job and of Python.
    MIN_IDEAL_BATCH_DURATION = 5
    MAX_IDEAL_BATCH_DURATION = 60

    def __init__(self, nesting_level: int | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._common_options = self._options = options
        self._most_jobs = 1
        self._last_run_s = 0.0
        self._lock = threading.Lock()
        self._executor: Executor | None = None

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise BadInput("n_jobs cannot be 0")
        n_jobs = n_jobs or self.default_n_jobs
        if n_jobs > 0:
            return n_jobs
        words = {word: value for word, value in self._options.items() if word not in EXECUTORS_OWN}
        need = job_spec("python", **words).resources
        with connect(self._options.get("dir"), self._options.get("url")) as client:
            room = sum(copies(need, node.capacity, MOST_JOBS_ON_A_NODE) for node in client.nodes())
        return max(room + 1 + n_jobs, 2)  # With 1, joblib would make the calls in this process.

    def configure(
        self,
        n_jobs: int | None = 1,
        parallel: Any = None,
        prefer: str | None = None,
        require: str | None = None,
        **options: Any,
    ) -> int:
        own = {word: value for word, value in options.items() if word not in FOR_LOCAL_BACKENDS}
        self._options = self._common_options | own
        self.parallel = parallel
        self._most_jobs = self.effective_n_jobs(n_jobs)
        return self._most_jobs

    def submit(
        self, func: Callable[[], object], callback: Callable[[Future[Any]], object] | None = None
    ) -> Future[Any]:
        def batch() -> tuple[float, object]:
            began = time.perf_counter()
            results = func()
            return time.perf_counter() - began, results

        future: Future[Any] = Future()
        try:
            with self._lock:
                self._executor = self._executor or Executor(self._most_jobs, **self._options)
                future = self._executor.submit(batch)
        except Exception as error:  # joblib also calls this from callbacks, which cannot raise.
            future.set_exception(error)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        self._last_run_s, results = out.result()
        return results

    def batch_completed(self, batch_size: int, duration: float) -> None:
        """Size batches by how long the last one ran. joblib's `duration` includes its wait."""
        super().batch_completed(batch_size, self._last_run_s)

    def terminate(self) -> None:
        self._shut_down(cancel=False)

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self._shut_down(cancel=True)

    def _shut_down(self, cancel: bool) -> None:
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(wait=False, cancel_futures=cancel)
        self.reset_batch_stats()


register_parallel_backend("rota", RotaBackend)
