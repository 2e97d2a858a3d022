"""Time to a given accuracy, beside exponax and py-pde.

The error is the largest difference from a converged solution of the same system in space, as a
share of that solution's largest value. The references, from exponax and SciPy, share no code
with skrd. Each library gets
its cheapest setting that meets the target, found with knowledge of the answer.
"""

import tempfile
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from measure import best_over_threads, best_time, in_new_process, timed
from scipy import fft
from scipy.integrate import solve_ivp

TARGET = 1e-4
TOLERANCES = 10 ** -np.arange(2, 7.1, 0.25)


@dataclass(frozen=True)
class Job:
    """A periodic problem, with the name and the arguments of exponax's stepper for it."""

    text: str
    stepper: str
    arguments: dict = field(repr=False)
    length: float
    time: float
    levels: tuple  # for each species, its mean and the size of the waves about that
    shape: tuple = (144, 144)

    @property
    def dx(self):
        return self.length / self.shape[0]

    def start(self):
        """Return waves of up to five periods along each axis."""
        rng, fields = np.random.default_rng(0), []
        turns = np.meshgrid(*(fft.fftfreq(n, 1 / n) for n in self.shape), indexing="ij")
        for mean, size in self.levels:
            modes = fft.fftn(rng.normal(size=self.shape)) * (np.abs(turns).max(axis=0) <= 5)
            waves = fft.ifftn(modes).real
            fields.append(mean + size * waves / np.abs(waves).max())
        return np.array(fields)


FISHER = Job(
    "u_t = 0.002 Δu + 10 u (1 - u)",
    "FisherKPP",
    {"diffusivity": 0.002, "reactivity": 10.0},
    1.0,
    0.8,
    ((0.001, 0.0005),),
)
GRAY_SCOTT = Job(
    "u_t = 2e-5 Δu - u v² + 0.04 (1 - u); v_t = 1e-5 Δv + u v² - 0.1 v",
    "GrayScott",
    {},
    1.0,
    300.0,
    ((0.5, 0.2), (0.25, 0.2)),
)
ALLEN_CAHN = Job("u_t = 0.005 Δu + u - u³", "AllenCahn", {}, 1.0, 6.0, ((0, 0.3),))
CAHN_HILLIARD = Job("u_t = 0.01 Δ(u³ - u - 0.001 Δu)", "CahnHilliard", {}, 2.0, 3.0, ((0, 0.3),))
MAIN = {
    "Fisher": FISHER,
    "Gray-Scott": GRAY_SCOTT,
    "Allen-Cahn": ALLEN_CAHN,
    "Cahn-Hilliard": CAHN_HILLIARD,
}
SIZES = {
    "Fisher, 1-D, 256": replace(FISHER, shape=(256,)),
    "Cahn-Hilliard, 1-D, 4096": replace(CAHN_HILLIARD, shape=(4096,)),
    "Gray-Scott, 48³": replace(GRAY_SCOTT, shape=(48,) * 3, length=0.4, time=100.0),
    "Allen-Cahn, 64³": replace(ALLEN_CAHN, shape=(64,) * 3),
    "Allen-Cahn, 1024²": replace(ALLEN_CAHN, shape=(1024, 1024)),
}


def error(result, reference):
    return np.abs(result - reference).max() / np.abs(reference).max()


def exponax_stepper(job, n_steps, order, five_point=False):
    import exponax
    import jax

    jax.config.update("jax_enable_x64", True)
    kind = getattr(exponax.stepper.reaction, job.stepper)

    class FivePoint(kind):
        """The same law with the symbol of the central second difference."""

        def _build_linear_operator(self, derivative):
            return super()._build_linear_operator(central(derivative))

        def _build_nonlinear_fun(self, derivative):
            return super()._build_nonlinear_fun(central(derivative))

    def central(derivative):
        return 2 * jax.numpy.sinh(derivative * job.dx / 2) / job.dx

    sizes = len(job.shape), job.length, job.shape[0], job.time / n_steps
    options = {"order": order, "dealiasing_fraction": 1, **job.arguments}
    return (FivePoint if five_point else kind)(*sizes, **options)


def exponax_solver(job, n_steps, order, five_point=False):
    """Return a compiled run that stays in Fourier space between steps."""
    import exponax
    import jax

    stepper = exponax_stepper(job, n_steps, order, five_point)
    run = jax.jit(exponax.RepeatedStepper(stepper, n_steps).__call__)
    return lambda start: np.asarray(run(start))


def converged(job, start, five_point):
    """Double the steps of exponax's fourth-order method until the answer has settled."""
    n_steps, last = 32, np.inf
    while not error(last, new := exponax_solver(job, n_steps, 4, five_point)(start)) < TARGET / 4:
        n_steps, last = 2 * n_steps, new
    return new


def best_exponax(job, start, reference):
    """Return the order and the number of steps that meet the target with the fewest stages."""
    best = 4, 2048
    for order in (4, 3, 2):
        low, high = 0, best[0] * best[1] // order
        if order == 4:
            high = 8
            while not error(exponax_solver(job, high, 4)(start), reference) < TARGET:
                low, high = high, 2 * high
        elif not error(exponax_solver(job, high, order)(start), reference) < TARGET:
            continue
        while high - low > max(1, high // 20):
            middle = (low + high) // 2
            is_met = error(exponax_solver(job, middle, order)(start), reference) < TARGET
            low, high = (low, middle) if is_met else (middle, high)
        best = order, high
    return best


def skrd_solver(job, **options):
    from skrd import simulate

    settings = {"dx": job.dx, "dt": job.time, "ndim": len(job.shape), "boundary": "periodic"}
    return partial(simulate, job.text, **settings, **options)


def loosest(solve, start, reference):
    """Return the solver at the loosest tolerance from which two in a row meet the target."""
    met = []
    for tolerance in TOLERANCES:
        met = [*met, tolerance] if error(solve(start, rtol=tolerance), reference) < TARGET else []
        if len(met) == 2:
            return partial(solve, rtol=met[0])
    raise AssertionError("No tolerance meets the target.")


def settings(job):
    """Return the start, exponax's best setting, and the tolerances that skrd needs."""
    start = job.start()
    five_point, exact = converged(job, start, True), converged(job, start, False)
    central = loosest(skrd_solver(job), start, five_point)
    spectral = loosest(skrd_solver(job, space_order="spectral"), start, exact)
    return start, best_exponax(job, start, exact), central, spectral


def compare(jobs):
    yield "warm ms (ratio)", "exponax", "order × steps", "compiled", "eager", "spectral"
    for name, job in jobs.items():
        start, (order, n_steps), central, spectral = settings(job)
        solvers = [
            exponax_solver(job, n_steps, order),
            partial(central, compile=True),
            partial(central, compile=False),
            spectral,
        ]
        theirs, *ours = (1e3 * best_time(solve, start, repeats=7) for solve in solvers)
        cells = (f"{ms:.1f} ({theirs / ms:.2f})" for ms in ours)
        yield name, f"{theirs:.1f}", f"{order} × {n_steps}", *cells


def warm():
    return compare(MAIN)


def sizes():
    return compare(SIZES)


# The Fisher job again, from a colony and between walls that absorb: u_n = -ABSORPTION u.
ABSORPTION = 20.0


def colony():
    x = (np.arange(128) + 0.5) / 128
    return np.exp(-((x[:, None] - 0.2) ** 2 + (x - 0.3) ** 2) / 0.01)


def robin_reference(start):
    dx = 1 / len(start)
    ghost = (2 - ABSORPTION * dx) / (2 + ABSORPTION * dx)

    def rate(_, values):
        u = values.reshape(start.shape)
        padded = np.pad(u, 1, "edge")
        padded[[0, -1]] *= ghost
        padded[:, [0, -1]] *= ghost
        neighbours = padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]
        return (0.002 * (neighbours - 4 * u) / dx**2 + 10 * u * (1 - u)).ravel()

    solution = solve_ivp(rate, (0, 0.8), start.ravel(), "DOP853", [0.8], rtol=1e-10, atol=1e-14)
    return solution.y.reshape(start.shape)


def skrd_robin():
    from skrd import simulate

    return partial(simulate, FISHER.text, dx=1 / 128, dt=0.8, boundary=f"u_n = -{ABSORPTION} u")


def py_pde_robin():
    """Return py-pde's solvers by name, each taking a number of steps or a tolerance."""
    import pde

    grid = pde.CartesianGrid([[0, 1]] * 2, 128)
    walls = {"type": "mixed", "value": ABSORPTION}
    equation = pde.PDE({"u": "0.002 * laplace(u) + 10 * u * (1 - u)"}, bc=walls)

    def stepper(kind, dt, **options):
        solver = kind(equation, backend="numba", **options)
        run = solver.make_stepper(pde.ScalarField(grid), dt=dt)  # compiled once, not for each call

        def solve(start):
            solver.info["dt"] = dt
            run(state := pde.ScalarField(grid, start), 0.0, 0.8)
            return state.data

        return solve

    runge_kutta = pde.solvers.RungeKuttaSolver
    return {
        "Runge-Kutta, adaptive": (
            stepper(runge_kutta, 0.01, adaptive=True, tolerance=tolerance)
            for tolerance in TOLERANCES[4::2]
        ),
        "Runge-Kutta, fixed": (
            stepper(runge_kutta, 0.8 / n, adaptive=False) for n in range(60, 120, 4)
        ),
        "SciPy's RK45": (
            stepper(pde.solvers.ScipySolver, None, rtol=tolerance, atol=tolerance / 1e3)
            for tolerance in TOLERANCES[4::2]
        ),
    }


def walls():
    start = colony()
    reference = robin_reference(start)
    needed = loosest(skrd_robin(), start, reference)
    ours = [best_time(partial(needed, compile=compile), start) for compile in (True, False)]
    yield "Robin walls, warm ms (ratio)", "py-pde", "skrd, compiled", "eager"
    for name, options in py_pde_robin().items():
        solve = next(solve for solve in options if error(solve(start), reference) < TARGET)
        theirs = best_over_threads(solve, start)
        yield name, f"{1e3 * theirs:.1f}", *(f"{1e3 * t:.1f} ({theirs / t:.1f})" for t in ours)


def first_call(library, job, order, n_steps):
    """Return the seconds to set up, compile and solve once. Imports are not timed."""
    if library == "skrd":
        import skrd  # noqa: F401
    else:
        __import__(library)
    if library == "pde":
        return timed(lambda: next(py_pde_robin()["Runge-Kutta, adaptive"])(colony()))[0]
    if job is None:
        return timed(lambda: skrd_robin()(colony()))[0]
    make = partial(exponax_solver, job, n_steps, order) if order else partial(skrd_solver, job)
    start = job.start()
    return timed(lambda: make()(start))[0]


def cold():
    """First calls in a new process with empty caches; skrd has its defaults."""
    yield "cold seconds", "peer", "skrd"
    for name, job in {**MAIN, "Robin walls": None}.items():
        setting = (None, None)
        if job:
            setting = best_exponax(job, job.start(), converged(job, job.start(), False))
        with tempfile.TemporaryDirectory() as folder:
            theirs = in_new_process(first_call, "exponax" if job else "pde", job, *setting)
            ours = in_new_process(first_call, "skrd", job, None, None, SKRD_CACHE=folder)
        yield name, f"{theirs:.2f}", f"{ours:.3f}"
