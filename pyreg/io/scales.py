"""What a matrix's or a table's values mean. The one policy for values that are not counts.

A transform is undone where the user states it or the file records it. Otherwise counts are
required, and a logarithm's base is never guessed.
"""

import numpy as np

from pyreg.core.parallel import batches

_VALUES_PER_CHECK = 1 << 20


def are_counts(values: np.ndarray) -> bool:
    parts = (values[span] for span in batches(len(values), _VALUES_PER_CHECK))
    return values.dtype.kind in "bu" or all(((p >= 0) & (p == np.floor(p))).all() for p in parts)
