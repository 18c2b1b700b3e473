"""SIGTERM during a fit. A scheduler sends it to every process of a job, at slightly different times."""

import multiprocessing
import os
import signal
import threading
from typing import Any, NoReturn

from lightning import Trainer
from torch.utils.data import DataLoader


class DeferredSigterm:
    """Records SIGTERM, so that all processes can save and exit after the same step."""

    def __init__(self) -> None:
        self.is_received = False
        self._previous_handler: Any = None

    def _record_signal(self, *_: Any) -> None:
        self.is_received = True

    def install_handler(self, trainer: Trainer) -> None:
        """Call this before Lightning registers its handlers, which then wrap this one."""
        if threading.current_thread() is threading.main_thread():
            self._previous_handler = signal.signal(signal.SIGTERM, self._record_signal)
            # Lightning's own handler starts a collective, which aborts when it meets a different one.
            trainer._signal_connector._sigterm_notifier_fn = self._record_signal  # type: ignore[method-assign,assignment]

    def restore_handler(self) -> None:
        if self._previous_handler is not None:
            signal.signal(signal.SIGTERM, self._previous_handler)

    def exit_process(self, trainer: Trainer) -> NoReturn:
        """Exit together with the other processes. Rank 0 has exit status 143."""
        if trainer.world_size > 1:
            self._previous_handler = signal.SIG_IGN  # this process's own signal may still arrive
            trainer.strategy.barrier()
        # Lightning kills rank 0, which is still closing its logs, if a process that it launched fails.
        raise SystemExit(128 + signal.SIGTERM if trainer.is_global_zero else 0)


def ignore_external_sigterm(worker_id: int) -> None:
    """A `worker_init_fn`: only the parent may terminate this worker, so that the parent can finish its step."""
    if not (hasattr(signal, "sigwaitinfo") and (parent := multiprocessing.parent_process())):
        return

    def wait_for_parent_signal() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent.pid:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=wait_for_parent_signal, daemon=True).start()


class SigtermSafeLoader(DataLoader[Any]):
    """Starts its workers with SIGTERM blocked, so that they survive it before `ignore_external_sigterm` runs."""

    def __iter__(self) -> Any:
        if not hasattr(signal, "sigwaitinfo"):
            return super().__iter__()
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
