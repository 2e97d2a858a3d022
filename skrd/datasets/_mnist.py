"""MNIST, from its IDX files or from OpenML."""

import gzip
import math
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml

N_TRAIN = 60_000


def load_mnist(
    folder: str | os.PathLike[str] | None = None, *, digits: Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Load the handwritten digits of LeCun, Cortes and Burges.

    Parameters
    ----------
    folder : path, optional
        Holds the four IDX files under their usual names, plain or as ``.gz``. By default
        ``$SKRD_DATA/mnist`` if that variable is set; if not, the data comes from OpenML.
        The folder of Fashion-MNIST, whose files have the same names, works too.
    digits : sequence of int, optional
        Keep these digits only.

    Returns
    -------
    X_train, X_test : ndarray of shape (n, 784)
        Pixels in [0, 1], as float32.
    y_train, y_test : ndarray of shape (n,)
        The digits.
    """
    if digits is not None and not (len(digits) and set(digits) <= set(range(10))):
        raise ValueError(f"digits must be integers from 0 to 9; got {digits!r}.")
    if folder is None and os.environ.get("SKRD_DATA"):
        folder = Path(os.environ["SKRD_DATA"], "mnist")
    if folder is None:
        X, y = fetch_openml(
            "mnist_784", version=1, return_X_y=True, as_frame=False, parser="liac-arff"
        )
        parts = [(X[:N_TRAIN], y[:N_TRAIN].astype(int)), (X[N_TRAIN:], y[N_TRAIN:].astype(int))]
    else:
        parts = [_read_part(Path(folder).expanduser(), prefix) for prefix in ("train", "t10k")]
    if digits is not None:
        parts = [(X[np.isin(y, digits)], y[np.isin(y, digits)]) for X, y in parts]
    (X_train, y_train), (X_test, y_test) = parts
    return X_train.astype(np.float32) / 255, X_test.astype(np.float32) / 255, y_train, y_test


def _read_part(folder: Path, prefix: str) -> tuple[np.ndarray, np.ndarray]:
    images = _read_idx(folder, f"{prefix}-images", ndim=3)
    labels = _read_idx(folder, f"{prefix}-labels", ndim=1)
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {prefix} images but {len(labels)} labels.")
    return images.reshape(len(images), -1), labels.astype(int)


def _read_idx(folder: Path, stem: str, ndim: int) -> np.ndarray:
    paths = sorted(path for path in folder.glob(f"{stem}[-.]idx{ndim}-ubyte*") if path.is_file())
    if not paths:
        raise FileNotFoundError(f"Expected {stem}-idx{ndim}-ubyte, plain or .gz, in {folder}.")
    path, cure = paths[0], "Download it again."
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or is not a gzip file. {cure}") from error
    header = 4 + 4 * ndim
    if content[:4] != bytes([0, 0, 8, ndim]) or len(content) < header:
        raise ValueError(f"{path} is not an IDX file of bytes with {ndim} axes. {cure}")
    shape = np.frombuffer(content, ">u4", ndim, offset=4).tolist()
    if len(content) - header != math.prod(shape):
        raise ValueError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} bytes, "
            f"but {len(content) - header:,} follow. {cure}"
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
