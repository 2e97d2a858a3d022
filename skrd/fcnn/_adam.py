"""The paper's Algorithm 1: the one-step model trained by Adam, with early stopping."""

import math

import numpy as np
import torch
from tqdm import trange

from .._validation import check_memory
from ._basis import Basis
from ._one_step import regression_table, species_columns
from ._pairs import Pairs
from ._settings import Estimate, Settings

VALIDATION_FRACTION = 0.1


def fit_adam(
    pairs: Pairs,
    validation: Pairs | None,
    settings: Settings,
    rng: np.random.RandomState,
    learning_rate: float,
    max_iter: int,
    tol: float,
) -> Estimate:
    """Return the weights that do best on `validation`, or else on cells that are held out."""
    basis = settings.basis(pairs.span, 3)
    check_memory(
        32 * pairs.after.size * basis.shape[1],
        "solver='adam'",
        "Use solver='auto', which streams over the data.",
    )
    train = _cells(basis, pairs)
    if validation is None:
        order = torch.from_numpy(rng.permutation(len(train)))
        n_held = math.ceil(VALIDATION_FRACTION * len(train))
        train, held = train[order[n_held % len(train) :]], train[order[:n_held]]
    else:
        held = _cells(basis, validation)

    # Plain powers are so alike that Adam stalls at degree 9, so they are made orthonormal.
    n_terms = len(basis.powers)
    gram = train[:, :n_terms].T @ train[:, :n_terms] / len(train)
    whiten = torch.linalg.cholesky(gram + 1e-12 * torch.eye(n_terms, dtype=gram.dtype)).inverse().T
    # Each species is in units of its scale, so that one learning rate suits all data.
    scale = torch.tensor(basis.scale)[:, None]
    identity = torch.eye(basis.n_diffusion, dtype=gram.dtype)
    transform = torch.stack([torch.block_diag(identity / unit, whiten) for unit in scale])

    def design(cells: torch.Tensor) -> list[torch.Tensor]:
        columns = torch.stack([cells[:, species_columns(basis, s)] for s in range(basis.n_species)])
        change = (cells[:, -basis.n_species :].T / scale)[:, None]
        return [
            part.contiguous().to(settings.device) for part in ((columns @ transform).mT, change)
        ]

    (X, y), (X_held, y_held) = design(train), design(held)
    weights = torch.tensor(rng.normal(0, 0.1, basis.shape)[:, None], device=settings.device)
    optimizer = torch.optim.Adam([weights.requires_grad_()], lr=learning_rate)
    best, best_loss = weights.detach().clone(), math.inf
    for epoch in trange(1, max_iter + 1, disable=not settings.verbose):  # noqa: B007
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(weights @ X, y)
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            held_loss = float(torch.nn.functional.mse_loss(weights @ X_held, y_held))
        if held_loss < best_loss:
            best, best_loss = weights.detach().clone(), held_loss
        if float(loss.detach()) < tol:
            break

    law = ((transform @ best.cpu().mT)[..., 0] * scale).numpy()
    constants = law[:, basis.diffusion_constants]
    constants.clip(min=0, out=constants)  # of diffusion, which must not be negative
    unexplained = best_loss / total if (total := float(y_held.square().mean())) else 0.0
    return Estimate(basis, law, np.full((law.size, 1), np.nan), unexplained, [], n_iter=epoch)


def _cells(basis: Basis, pairs: Pairs) -> torch.Tensor:
    table = regression_table(basis, pairs.before, pairs.after).flatten(1).T
    table = table[~table.isnan().any(dim=1)]
    if not len(table):
        raise ValueError("Every stencil touches a NaN, so solver='adam' has nothing to fit.")
    return table
