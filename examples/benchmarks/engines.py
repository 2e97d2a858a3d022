"""One forecasting problem, and each library's way of solving it.

An engine returns functions from the initial fields to the final ones: one for each setting.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from measure import THREADS

DIFFUSION = 0.1
REACTIONS = {
    "cubic": lambda u: [0.05 * (u - u**3)],
    "degree 21": lambda u: [0.05 * (u - sum(0.7**k * u ** (2 * k + 1) for k in range(1, 11)))],
    "two species": lambda u, v: [0.035 * (1 - u) - u * v**2, u * v**2 - 0.095 * v],
}


@dataclass(frozen=True)
class Problem:
    grid: tuple
    n_steps: int
    dtype: str = "float32"
    n_fields: int = 1
    reaction: str = "cubic"
    boundary: str = "neumann"
    save_every: int | None = None

    @property
    def n_species(self):
        return 2 if self.reaction == "two species" else 1

    def start(self):
        shape = (self.n_fields, self.n_species, *self.grid)
        return np.random.default_rng(0).uniform(0.1, 0.5, shape).astype(self.dtype)


def skrd(problem, compile=True):
    import sympy

    from skrd import Equation, FCNNRegressor
    from skrd.datasets import make_snapshots

    names, ndim = "uv"[: problem.n_species], len(problem.grid)
    rates = REACTIONS[problem.reaction](*sympy.symbols(list(names)))
    law = Equation(
        *(f"{u}_t = {DIFFUSION} Δ{u} + {rate}" for u, rate in zip(names, rates, strict=True))
    )
    shape = (round(10_000 ** (1 / ndim)),) * ndim
    pair = make_snapshots(
        law, shape=shape, dx=1, dt=1, boundary=problem.boundary, substeps=1, random_state=0
    )
    model = FCNNRegressor(ndim=ndim, n_species=len(names), compile=compile).fit(*pair)

    def forecast(start):
        fields = start if len(names) > 1 else start[:, 0]
        if problem.save_every:
            return model.rollout(fields, problem.n_steps, problem.save_every)[:, -1].reshape(
                start.shape
            )
        return model.predict(fields, problem.n_steps).reshape(start.shape)

    return [forecast]


def conv2d(problem):
    """The FCNN paper's way: pad, convolve, and add the powers."""
    import torch

    def forecast(batch_size, start):
        weights = [[0, DIFFUSION, 0], [DIFFUSION, 1 - 4 * DIFFUSION, DIFFUSION], [0, DIFFUSION, 0]]
        kernel, results = torch.tensor([[weights]], dtype=getattr(torch, problem.dtype)), []
        for u in torch.from_numpy(start).split(batch_size):
            for _ in range(problem.n_steps):
                padded = torch.nn.functional.pad(u, (1, 1, 1, 1), mode="replicate")
                u = torch.nn.functional.conv2d(padded, kernel) + REACTIONS[problem.reaction](u)[0]
            results.append(u)
        return torch.cat(results).numpy()

    return [
        partial(forecast, size) for size in sorted({min(10, problem.n_fields), problem.n_fields})
    ]


def py_pde(problem):
    import pde

    grid = pde.UnitGrid(problem.grid)
    equation = pde.PDE({"u": f"{DIFFUSION} * laplace(u) + 0.05 * (u - u**3)"})
    solver = pde.solvers.EulerSolver(equation, backend="numba", adaptive=False)
    stepper = solver.make_stepper(pde.ScalarField(grid), dt=1.0)  # built once, not for each field

    def forecast(start):
        states = [pde.ScalarField(grid, field[0].astype(float)) for field in start]
        for state in states:
            stepper(state, 0.0, float(problem.n_steps))
        return np.array([[state.data] for state in states])

    return [forecast]


def devito(problem):
    """Serial C, OpenMP, and for a batch serial C on several threads at once."""
    import devito

    devito.configuration["log-level"] = "ERROR"

    def side_by_side(solvers, start):
        with ThreadPoolExecutor(len(solvers)) as pool:
            parts = np.array_split(start, len(solvers))
            return np.concatenate(list(pool.map(lambda solve, part: solve(part), solvers, parts)))

    settings = [_devito_solver(problem, n_threads) for n_threads in THREADS]
    if problem.n_fields > 1:
        solvers = [_devito_solver(problem, 1) for _ in range(THREADS[-1])]
        for solve in solvers:
            solve(problem.start()[:1])  # compiling is not safe in threads
        settings.append(partial(side_by_side, solvers))
    return settings


def _devito_solver(problem, n_threads):
    import sympy
    from devito import ConditionalDimension, Eq, Grid, Operator, TimeFunction

    grid = Grid(
        problem.grid, extent=tuple(n - 1 for n in problem.grid), dtype=getattr(np, problem.dtype)
    )
    fields = [
        TimeFunction(name=name, grid=grid, space_order=2) for name in "uv"[: problem.n_species]
    ]
    equations = []
    for u in fields:
        for axis, n in zip(grid.dimensions, problem.grid, strict=True):
            sources = {"neumann": (0, n - 1), "reflect": (1, n - 2), "periodic": (n - 1, 0)}
            for ghost, source in zip((-1, n), sources.get(problem.boundary, ()), strict=False):
                equations.append(Eq(u.subs(axis, ghost), u.subs(axis, source)))
    symbols = sympy.symbols(list("ab"[: len(fields)]))
    domain = grid.interior if problem.boundary == "dirichlet" else None
    for u, rate in zip(fields, REACTIONS[problem.reaction](*symbols), strict=True):
        rate = sympy.horner(sympy.expand(rate)).xreplace(dict(zip(symbols, fields, strict=True)))
        equations.append(Eq(u.forward, u + DIFFUSION * u.laplace + rate, subdomain=domain))
    if problem.save_every:
        every = ConditionalDimension("every", parent=grid.time_dim, factor=problem.save_every)
        n_frames = problem.n_steps // problem.save_every + 1
        saved = TimeFunction(name="saved", grid=grid, save=n_frames, time_dim=every)
        equations.append(Eq(saved, fields[0]))
    language = "openmp" if n_threads > 1 else "C"
    operator = Operator(equations, subs=grid.spacing_map, language=language)

    def forecast(start):
        result = np.empty_like(start)
        for out, field in zip(result, start, strict=True):
            for u, values in zip(fields, field, strict=True):
                u.data[:] = values
            operator.apply(
                time_m=0,
                time_M=problem.n_steps - 1,
                **({"nthreads": n_threads} if n_threads > 1 else {}),
            )
            out[:] = [u.data[problem.n_steps % 2] for u in fields]
        return result

    return forecast
