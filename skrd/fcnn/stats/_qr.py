"""The triangular factor of a QR decomposition, which is all that least squares needs."""

import numpy as np


def stacked_factor(*tables: np.ndarray) -> np.ndarray:
    """Return R with ``RᵀR = AᵀA``, where A has the rows of all the `tables`."""
    return np.asarray(np.linalg.qr(np.vstack(tables) if tables[1:] else tables[0], mode="r"))
