"""The paper's Algorithm 1: the one-step model trained by Adam, with early stopping."""

import math

import numpy as np
import torch

from ..._progress import ProgressBar
from ..._validation import check_memory
from .._contract import Settings
from ..data import Snapshots
from ..families import Library, Model
from ..stats._qr import stacked_factor
from ._basis import Basis

VALIDATION_FRACTION = 0.1  # as in scikit-learn's networks


def train(
    model: Model,
    basis: Basis,
    snapshots: Snapshots,
    validation: Snapshots | None,
    settings: Settings,
    rng: np.random.RandomState,
    learning_rate: float,
) -> tuple[Model, int]:
    """Train the weights of the model's terms from a random start, and return them and the epochs.

    The weights that are kept do best on `validation`, or else on cells that are held out.
    """
    library = model.family
    assert isinstance(library, Library)
    cells = _cells(basis, snapshots)
    if validation is None:
        order = torch.from_numpy(rng.permutation(len(cells)))
        n_held = math.ceil(VALIDATION_FRACTION * len(cells))
        cells, held = cells[order[n_held % len(cells) :]], cells[order[:n_held]]
    else:
        held = _cells(basis, validation)

    # Each species is in units of its scale, so that one learning rate suits all data.
    parts = [library.subset(places) for places in library.by_species()]
    to_rows = np.zeros((basis.n_species, basis.n_rows, max(len(part.terms) for part in parts)))
    to_values = []
    for s, part in enumerate(parts):
        columns = basis.columns_of(part, s, snapshots.dt) / basis.scale[s]
        to_values.append(
            _conditioner(part, columns, cells[:, basis.rows_of(s)].numpy(), basis.scale[s])
        )
        to_rows[s, basis.rows_of(s), : len(part.terms)] = columns @ to_values[-1]

    def design(cells: torch.Tensor) -> list[torch.Tensor]:
        change = (cells[:, -basis.n_species :] / torch.from_numpy(basis.scale)).T[:, None]
        columns = (cells @ torch.from_numpy(to_rows)).mT
        return [part.contiguous().to(settings.device) for part in (columns, change)]

    (X, y), (X_held, y_held) = design(cells), design(held)
    weights = torch.tensor(rng.normal(0, 0.1, (len(X), 1, X.shape[1])), device=settings.device)
    optimizer = torch.optim.Adam([weights.requires_grad_()], lr=learning_rate)
    best, best_loss = weights.detach().clone(), math.inf
    for epoch in ProgressBar(range(1, settings.max_iter + 1), disable=not settings.verbose):  # noqa: B007
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(weights @ X, y)
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            held_loss = float(torch.nn.functional.mse_loss(weights @ X_held, y_held))
        if held_loss < best_loss:
            best, best_loss = weights.detach().clone(), held_loss
        if float(loss.detach()) < settings.tol:
            break
    trained = best[:, 0].numpy(force=True)
    values = np.hstack(
        [matrix @ row[: len(matrix)] for matrix, row in zip(to_values, trained, strict=True)]
    )
    is_constant_diffusion = [(t.self_diffusion(s) or (0, 1))[1] == 0 for s, t in library.terms]
    return model.at(np.where(is_constant_diffusion, values.clip(min=0), values)), epoch


def _conditioner(part: Library, columns: np.ndarray, cells: np.ndarray, scale: float) -> np.ndarray:
    """Return the matrix from the weights that are trained to the values of the terms.

    Diffusion is trained in units of cells and steps, as in the paper. Plain powers are so alike
    that Adam stalls at degree 9, so they are made orthonormal.
    """
    is_reaction = part.degrees >= 0
    monomials = cells @ columns[:, is_reaction] / math.sqrt(len(cells))
    norms = np.linalg.norm(monomials, axis=0) + 1e-300
    r = stacked_factor(monomials / norms, 1e-9 * np.eye(len(norms)))
    orthonormal = np.linalg.inv(r * np.sign(np.diag(r))[:, None]) / norms[:, None]
    matrix = np.diag(1 / np.abs(columns * scale).max(axis=0, initial=1e-300))
    matrix[np.ix_(is_reaction, is_reaction)] = orthonormal
    return matrix


def _cells(basis: Basis, snapshots: Snapshots) -> torch.Tensor:
    check_memory(
        32 * basis.n_rows * sum(math.prod(pairs.after.shape) for pairs in snapshots.pairs),
        "solver='adam'",
        "Use solver='auto', which streams over the data.",
    )
    tables = [
        basis.table(np.asarray(p.before), np.asarray(p.after)).flatten(1).T for p in snapshots.pairs
    ]
    table = torch.cat(tables)
    table = table[~table.isnan().any(dim=1)]
    if not len(table):
        raise ValueError("Every stencil touches a NaN, so solver='adam' has nothing to fit.")
    return table
