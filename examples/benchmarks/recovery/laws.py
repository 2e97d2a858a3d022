"""The kinds of law, each with random coefficients and a start from which every term matters.

Lengths are in units of the start's smoothing length, which is a few cells. `solver` explains how
terms are written.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Law(NamedTuple):
    terms: list[dict[str, float]]
    start: list[np.ndarray]
    duration: float
    max_step: float = 0.03  # halving it moves a movie by under 1e-4 of its deviation
    min_intervals: int = 10  # a movie of fewer frames ends early
    damping: float = 0.0
    reaction: Callable | None = None  # what the terms cannot express


class Kind(NamedTuple):
    draw: Callable  # takes a `Dice` and returns a `Law`
    group: str  # "plain", "wide", or "flawed" if the kind is itself a flaw
    ndims: tuple[int, ...] = (1, 2, 3)
    edges: tuple[str, ...] = ("periodic", "no flux")
    n_seen: int | None = None  # how many fields the movie shows, if not all
    offset: bool = False  # whether the zero of the values may be moved
    unseen: bool = False  # kept out of the design part


class Dice:
    """The random choices of a law: ``dice(low, high)`` is a number, and fields are on a basis."""

    def __init__(self, rng, basis):
        self.rng, self.basis, self.ndim = rng, basis, len(basis.shape)
        self.x = np.broadcast_arrays(*basis.positions)
        self.size = [x.max() + x.min() for x in self.x]

    def __call__(self, low, high):
        return self.rng.uniform(low, high)

    def signed(self, low, high):
        return self.rng.choice([-1, 1]) * self(low, high)

    def field(self):
        """Return Gaussian-filtered noise of mean 0 and variance 1."""
        modes = self.basis.forward(self.rng.normal(size=self.basis.shape))
        field = self.basis.backward(modes * np.exp(sum(self.basis.second) / 2))
        return (field - field.mean()) / field.std()

    def between(self, low, high, bias=0.0):
        """Return a smooth field within a range; a negative `bias` keeps most of it low."""
        return low + (high - low) * expit(1.5 * self.field() + bias)

    def spot(self, width):
        """Return a Gaussian of height 1 near the middle."""
        squares = [(x - self(0.42, 0.58) * n) ** 2 for x, n in zip(self.x, self.size, strict=True)]
        return np.exp(-sum(squares) / (2 * width**2))


KINDS = {}
PERIODIC, CLOSED, ANY_EDGES = ("periodic",), ("no flux",), ("periodic", "no flux", "rod")


def kind(group, **traits):
    def register(draw):
        KINDS[draw.__name__] = Kind(draw, group, **traits)
        return draw

    return register


def logistic(dice, name="u", power=2):
    rate = dice(0.7, 1.3)
    return {name: rate, name * power: -rate}


@kind("plain", edges=ANY_EDGES, offset=True)
def heat(dice):
    return Law([{"Δ u": dice(0.4, 1)}], [dice.between(0.1, 1)], 2.5)


@kind("plain", edges=ANY_EDGES, offset=True)
def fisher(dice):
    return Law([{"Δ u": dice(0.15, 0.4), **logistic(dice)}], [dice.between(0, 1, -2)], 4)


@kind("plain", offset=True)
def allen_cahn(dice):
    terms = {"Δ u": dice(0.15, 0.3), **logistic(dice, power=3)}
    return Law([terms], [dice.between(-1, 1)], 4)


@kind("plain")
def nagumo(dice):
    r, a = dice(3, 5), dice(0.25, 0.45)
    terms = {"Δ u": dice(0.15, 0.3), "u": -r * a, "uu": r * (1 + a), "uuu": -r}
    return Law([terms], [dice.between(0, 1, -0.5)], 4)


@kind("plain", edges=ANY_EDGES, offset=True)
def decay(dice):
    rate = dice(0.5, 1.2)
    terms = {"Δ u": dice(0.3, 0.8), "u": -rate, "1": rate * dice(0.2, 0.4)}
    return Law([terms], [dice.between(0.1, 1.5)], 2.5)


@kind("plain")
def gray_scott(dice):
    feed, kill, d = dice(0.03, 0.05), dice(0.055, 0.065), dice(0.03, 0.05)
    u = {"Δ u": d, "uvv": -1, "1": feed, "u": -feed}
    v = {"Δ v": d * dice(0.4, 0.6), "uvv": 1, "v": -feed - kill}
    return Law([u, v], [dice.between(0.2, 1), dice.between(0, 0.5, -0.5)], 40, 0.2)


@kind("plain")
def fitzhugh_nagumo(dice):
    slow = dice(0.3, 0.6)
    u = {"Δ u": dice(0.15, 0.3), **logistic(dice, power=3), "v": -dice(0.7, 1.2)}
    v = {"Δ v": dice(0.2, 0.6), "u": slow, "v": -slow * dice(0.5, 1)}
    return Law([u, v], [dice.between(-1.3, 1.3), dice.between(-0.8, 0.8)], 5)


@kind("plain")
def brusselator(dice):
    a, b = dice(0.8, 1.2), dice(1.4, 2.2)
    u = {"Δ u": dice(0.25, 0.5), "1": a, "u": -b - 1, "uuv": 1}
    v = {"Δ v": dice(0.4, 0.8), "u": b, "uuv": -1}
    return Law([u, v], [dice.between(0.2, 2), dice.between(0.5, 2.8)], 3.5, 0.02)


@kind("plain")
def lambda_omega(dice):
    d, beta = dice(0.15, 0.3), dice(0.6, 1.3)
    u = {"Δ u": d, "u": 1, "uuu": -1, "uvv": -1, "uuv": beta, "vvv": beta}
    v = {"Δ v": d, "v": 1, "vvv": -1, "uuv": -1, "uvv": -beta, "uuu": -beta}
    return Law([u, v], [dice.between(-1, 1), dice.between(-1, 1)], 4)


@kind("plain")
def competition(dice):
    u = {"Δ u": dice(0.15, 0.4), **logistic(dice), "uv": -dice(0.6, 1.6)}
    v = {"Δ v": dice(0.15, 0.4), **logistic(dice, "v"), "uv": -dice(0.6, 1.6)}
    return Law([u, v], [dice.between(0, 1.2, -1), dice.between(0, 1.2, -1)], 4)


@kind("plain", unseen=True)
def schnakenberg(dice):
    u = {"Δ u": dice(0.15, 0.3), "1": dice(0.2, 0.4), "u": -1, "uuv": 1}
    v = {"Δ v": dice(0.4, 1), "1": dice(0.6, 1), "uuv": -1}
    return Law([u, v], [dice.between(0.1, 2), dice.between(0.1, 1.6)], 3.5, 0.02)


@kind("plain", unseen=True)
def predator_prey(dice):
    u = {"Δ u": dice(0.15, 0.4), **logistic(dice), "uv": -dice(1, 2)}
    v = {"Δ v": dice(0.15, 0.4), "uv": dice(1.2, 2), "v": -dice(0.4, 0.8)}
    return Law([u, v], [dice.between(0, 1.4), dice.between(0, 1, -1)], 4)


@kind("plain", ndims=(1, 2), unseen=True)
def epidemic(dice):
    infection, recovery = dice(1.5, 2.5), dice(0.4, 0.8)
    u = {"Δ u": dice(0.15, 0.4), "uv": -infection}
    v = {"Δ v": dice(0.15, 0.4), "uv": infection, "v": -recovery}
    w = {"Δ w": dice(0.15, 0.4), "v": recovery}
    start = [dice.between(0.3, 1.2), dice.between(0, 0.6, -2), dice.between(0, 0.6)]
    return Law([u, v, w], start, 3.5)


@kind("plain", ndims=(2,), unseen=True)
def anisotropic(dice):
    slow, fast = dice.rng.permutation(["xx u", "yy u"]).tolist()
    terms = {slow: dice(0.15, 0.25), fast: dice(0.4, 0.8), **logistic(dice)}
    return Law([terms], [dice.between(0, 1, -2)], 4)


@kind("wide")
def porous_fisher(dice):
    d = dice(0.3, 0.7)
    return Law([{"Δ uu": d / 2, **logistic(dice)}], [dice.between(0.1, 1, -1)], 3.5, 0.02, 10, d)


@kind("wide")
def density_diffusion(dice):
    d = dice(0.5, 1)
    terms = {"Δ u": dice(0.15, 0.3), "Δ uu": d / 2}
    return Law([terms], [dice.between(0, 1.2, -0.5)], 2, 0.01, damping=d * 0.7)


@kind("wide", edges=PERIODIC)
def drift(dice):
    transport = {f"{axis} u": dice.signed(0.3, 1) for axis in "xyz"[: dice.ndim]}
    terms = {"Δ u": dice(0.15, 0.4), **transport, **logistic(dice)}
    return Law([terms], [dice.between(0, 1, -2)], 4)


@kind("wide", ndims=(1,), edges=PERIODIC)
def burgers(dice):
    return Law([{"Δ u": dice(0.2, 0.4), "x uu": -0.5}], [dice.between(-1.5, 1.5)], 5, 0.015, 20)


@kind("wide", ndims=(1,), edges=PERIODIC)
def kdv(dice):
    terms = {"x uu": -0.5, "xxx u": -dice(0.15, 0.3)}
    return Law([terms], [dice(0.4, 0.6) * dice.field()], 5, 0.01, 40)


@kind("wide", ndims=(1,), edges=PERIODIC)
def kuramoto_sivashinsky(dice):
    terms = {"x uu": -0.5, "Δ u": -dice(0.7, 1.2), "ΔΔ u": -dice(0.5, 1)}
    return Law([terms], [0.7 * dice.field()], 25, 0.015, 40)


@kind("wide", ndims=(1, 2))
def swift_hohenberg(dice):
    r, q = dice(0.2, 0.5), dice(0.9, 1.3)  # r u - (1 + Δ/q)² u - u³
    terms = {"u": r - 1, "Δ u": -2 / q, "ΔΔ u": -1 / q**2, "uuu": -1}
    if dice(0, 1) < 0.5:
        terms["uu"] = dice(0.4, 0.9)
    return Law([terms], [dice(0.5, 0.7) * dice.field()], 6, 0.02, 20)


@kind("wide", ndims=(1, 2))
def cahn_hilliard(dice):
    terms = {"Δ uuu": 1, "Δ u": -1, "ΔΔ u": -dice(0.35, 0.6)}
    return Law([terms], [dice(0.25, 0.4) * dice.field() + dice(-0.2, 0.2)], 10, 0.015, 15, 1)


@kind("wide", ndims=(1, 2))
def chemotaxis(dice):
    u = {"Δ u": dice(0.4, 0.7), "∇u∇ v": -dice(0.8, 1.6), **logistic(dice)}
    v = {"Δ v": dice(0.5, 1), "u": dice(0.7, 1.3), "v": -dice(0.7, 1.3)}
    return Law([u, v], [dice.between(0.1, 1.6, -0.5), dice.between(0.2, 1.8)], 3, 0.015, 20)


@kind("wide")
def cross_diffusion(dice):
    u = {"Δ u": dice(0.3, 0.6), "Δ v": dice.signed(0.15, 0.3), **logistic(dice)}
    v = {"Δ v": dice(0.2, 0.5), "u": dice(0.4, 0.8), "v": -dice(0.4, 0.8)}
    return Law([u, v], [dice.between(0.15, 1.2, -1), dice.between(0, 1.2)], 3, 0.02)


@kind("wide")
def richards(dice):
    terms = {"Δ u": dice(0.15, 0.4), **logistic(dice, power=dice.rng.integers(4, 6))}
    return Law([terms], [dice.between(0, 1, -2)], 3.5, 0.02)


@kind("wide", ndims=(1, 2), n_seen=1, offset=True)
def heater(dice):
    terms = {"Δ u": dice(0.6, 1.5), "u": -dice(0.1, 0.4), "v": 1}
    start = dice.rng.choice([0, 1]) * dice.between(0, 1)
    return Law([terms, {}], [start, dice.spot(dice(0.8, 1.3))], 4)


@kind("wide", ndims=(1,), edges=PERIODIC, unseen=True)
def kdv_burgers(dice):
    terms = {"Δ u": dice(0.06, 0.15), "x uu": -0.5, "xxx u": dice.signed(0.1, 0.25)}
    return Law([terms], [dice(0.5, 0.7) * dice.field()], 4, 0.02, 40)


@kind("wide", ndims=(1, 2), edges=PERIODIC, unseen=True)
def burgers_fisher(dice):
    terms = {"Δ u": dice(0.2, 0.4), "x uu": dice.signed(0.4, 0.8), **logistic(dice)}
    return Law([terms], [dice.between(0, 1, -1.5)], 4, 0.02)


@kind("wide", ndims=(1, 2), unseen=True)
def extended_fisher(dice):
    terms = {"Δ u": dice(0.15, 0.3), "ΔΔ u": -dice(0.06, 0.15), **logistic(dice, power=3)}
    return Law([terms], [dice.between(-1, 1)], 3, 0.015, 15)


@kind("flawed", ndims=(1, 2))
def saturating(dice):
    rate, half = dice(0.2, 0.5), dice(0.05, 0.3)
    start = [dice.between(0, 2, -1.5)]
    return Law(
        [{"Δ u": dice(0.15, 0.4)}], start, 4, 0.02, reaction=lambda u: -rate * u / (half + u)
    )


@kind("flawed", ndims=(1, 2), n_seen=1)
def hidden_species(dice):
    return fitzhugh_nagumo(dice)


@kind("flawed", ndims=(1, 2), edges=CLOSED, n_seen=1)
def two_materials(dice):
    fast, side = dice(0.6, 1.2), np.tanh(2 * (dice.x[0] - dice(0.35, 0.65) * dice.size[0]))
    diffusivity = fast * (1 - dice(0.5, 0.8) * (1 + side) / 2)
    return Law([{"∇v∇ u": 1}, {}], [dice.between(0.2, 2), diffusivity], 2.5, 0.01, damping=fast)


@kind("flawed", ndims=(2,), edges=CLOSED)
def immobile(dice):
    """Recovery after photobleaching; `flaws` holds a part of the dye still."""
    return Law([{"Δ u": dice(1, 2)}], [1 - dice(0.5, 0.8) * dice.spot(dice(1, 1.6))], 2.5)


@kind("flawed", ndims=(2,), edges=CLOSED)
def round_cell(dice):
    """Recovery after photobleaching; `flaws` solves it again inside a disc."""
    return immobile(dice)._replace(duration=4)


@kind("flawed", ndims=(1,), edges=CLOSED)
def one_mode(dice):
    k = dice.rng.integers(1, 4) * np.pi / dice.size[0]
    return Law([{"Δ u": dice(0.5, 2) / k**2}], [np.cos(k * dice.x[0])], 1)
