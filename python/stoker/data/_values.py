"""How an iterator gives its values a `numpy()` method."""

import numpy as np

from stoker.ops import _eager

WITH_NUMPY_METHOD = _eager.AS_ELEMENT  # for _core.Iterator


class Count(int):
    def numpy(self) -> np.int64:
        return np.int64(self)
