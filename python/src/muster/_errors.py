from collections.abc import Sequence


class MusterError(RuntimeError):
    """A call has failed. `ranks` lists the ranks that the message names, counted within the group."""

    def __init__(self, message: str, ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.ranks = list(ranks)


class MismatchError(MusterError):
    """The ranks disagree on a call."""


class PeerLostError(MusterError):
    """The call needs ranks that have left, exited or gone silent."""


class CallTimeoutError(MusterError):
    """Time ran out. `ranks` lists those that had not made the call."""


class AbortError(MusterError):
    """Another rank refused the call, or was interrupted in it."""


BY_KIND = {"mismatch": MismatchError, "lost": PeerLostError, "timeout": CallTimeoutError, "abort": AbortError}
