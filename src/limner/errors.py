"""The failures that Limner expects. Each message is one line that a user can act on."""


class LimnerError(Exception):
    """Base of every expected failure."""


class UsageError(LimnerError, ValueError):
    """The call itself is wrong: an unknown name, an impossible value, a mistyped recipe key."""


class MediaError(LimnerError):
    """One image or video cannot be read."""

    def __init__(self, cause: str, path: str | None = None) -> None:
        super().__init__(cause, path)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" if self.path else self.cause

    def to_record(self) -> dict[str, str | None]:
        """The failure as one line of JSONL output."""
        return {"path": self.path, "error": self.cause}


class DataError(LimnerError):
    """Annotations or results cannot be read, or do not fit together."""


class ModelError(LimnerError):
    """A model folder or a backbone cannot be found or loaded."""


class TrainingError(LimnerError):
    """A training run cannot start or go on."""


class JobError(LimnerError):
    """A captioning job cannot go on. What it has finished is kept."""


def install_hint(extra: str) -> str:
    """pip finds the installed Limner, wherever it came from, and adds only what the extra lists."""
    return f'pip install "limner[{extra}]"'


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, for use inside a one-line message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]
