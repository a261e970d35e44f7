"""A backend's exception, as one line that can travel between processes."""

import traceback
from pathlib import Path

from .._errors import ConnectionFailed, RunStopped, SetupError, StepFailed, WorkerLost
from .._text import brief

OWN_ERRORS = (SetupError, RunStopped, WorkerLost, StepFailed)
_HARNESS_FOLDERS = (Path(__file__).parents[1], Path(traceback.__file__).parent)


def translate(error: BaseException) -> Exception:
    """One of our own exceptions, whose message names the place in the user's code."""
    for kind in OWN_ERRORS:
        if isinstance(error, kind):
            return kind(brief(str(error), 1000))
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if "site-packages" not in f.filename and not is_harness(f.filename)]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[-4:])
    place = f" ({trail})" if trail else ""
    failure = ConnectionFailed if isinstance(error, ConnectionError | TimeoutError) else StepFailed
    return failure(f"{type(error).__name__}: {brief(str(error))}{place}")


def is_harness(filename: str) -> bool:
    """Whether a frame is this plugin's, or the standard library's."""
    path = Path(filename)
    plugin, standard = map(path.is_relative_to, _HARNESS_FOLDERS)
    return plugin or (standard and "site-packages" not in path.parts)
