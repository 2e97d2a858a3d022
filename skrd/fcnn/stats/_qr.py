"""QR decompositions for least squares."""

import numpy as np
from scipy.linalg import lapack


def stacked_factor(*tables: np.ndarray) -> np.ndarray:
    """Return R with ``RᵀR = AᵀA``, where A has the rows of all the `tables`."""
    return np.asarray(np.linalg.qr(np.vstack(tables) if tables[1:] else tables[0], mode="r"))


def orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Q and R⁻¹. On the search's small matrices, NumPy's wrappers cost more than LAPACK."""
    if not (n := columns.shape[1]):
        return columns, np.zeros((0, 0))
    packed, reflectors, *_ = lapack.dgeqrf(columns)
    return lapack.dorgqr(packed, reflectors)[0], lapack.dtrtrs(packed[:n], np.eye(n))[0]
