"""One exception class for each status code, under TensorFlow's names."""

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]


class OpError(Exception):
    """The base of all errors that the library reports."""

    error_code = 2

    @property
    def message(self) -> str:
        return str(self)

    @property
    def category(self) -> str:
        """For an error from a run: "application" if the program or its data is at fault, or
        "recoverable" if a resource is; the next run works after both. After an "unrecoverable" one,
        runs fail until you have done what the message says."""
        passing = ResourceExhaustedError, DeadlineExceededError, UnavailableError, AbortedError
        if isinstance(self, passing):
            return "recoverable"
        return "unrecoverable" if isinstance(self, FailedPreconditionError) else "application"


class CancelledError(OpError):
    """The operation was cancelled."""

    error_code = 1


class UnknownError(OpError):
    """No other class fits."""

    error_code = 2


class InvalidArgumentError(OpError):
    """An argument is wrong, or a record does not match its parse spec."""

    error_code = 3


class DeadlineExceededError(OpError):
    """Time ran out."""

    error_code = 4


class NotFoundError(OpError):
    """A file or other entity does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """What was to be created exists."""

    error_code = 6


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """Memory, disk space or a stated limit ran out."""

    error_code = 8


class FailedPreconditionError(OpError):
    """The object is in no state for this call."""

    error_code = 9


class AbortedError(OpError):
    """A concurrent action got in the way."""

    error_code = 10


class OutOfRangeError(OpError):
    """A read went past the end."""

    error_code = 11


class UnimplementedError(OpError):
    """Stoker does not support this."""

    error_code = 12


class InternalError(OpError):
    """An invariant of Stoker's own broke."""

    error_code = 13


class UnavailableError(OpError):
    """A device or service failed, and may work later."""

    error_code = 14


class DataLossError(OpError):
    """Stored data is damaged or cut short."""

    error_code = 15


class UnauthenticatedError(OpError):
    """Credentials are missing or were refused."""

    error_code = 16


_CLASSES = {cls.error_code: cls for cls in OpError.__subclasses__()}


def _from_code(code: int, message: str) -> OpError:
    return _CLASSES.get(code, UnknownError)(message)
