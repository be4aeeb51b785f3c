"""Mathematics on arrays, which knows nothing of frames, scans or steps."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
