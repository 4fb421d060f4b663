"""What q8mm raises, apart from `ValueError` and `TypeError` for bad arguments."""


class Error(Exception):
    """The base of every q8mm error."""


class ToolError(Error):
    """A program that q8mm needs is missing and cannot be installed."""


class BuildError(Error):
    """The tools are there, but the sources do not build."""


class ModelFileError(Error):
    """A model file cannot be read."""


class RtlError(Error):
    """The core failed: an assertion, a hang or an error status."""

    advice = ""
    """Ends the message: where the job was saved, and how to replay it."""
    job: int | None = 0
    """Which of the jobs that the driver was given failed. None if they fail only together."""
    item: int | None = None
    """Which item of `Device.run_many` that job is part of."""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.advice}" if self.advice else super().__str__()
