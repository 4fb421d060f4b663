"""Saved jobs, for users and benches. They are made under `device`, which saves its own failures."""

from q8mm.device.failures import failures_folder, keep, replay_command, save_failure
from q8mm.device.saved import JobFileError, SavedJob, load, save

__all__ = [
    "JobFileError",
    "SavedJob",
    "failures_folder",
    "keep",
    "load",
    "replay_command",
    "save",
    "save_failure",
]
