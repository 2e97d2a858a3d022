"""Ready-made laws. The first five have the FCNN paper's coefficients by default."""

from .pde import Equation

__all__ = ["allen_cahn", "fisher", "fitzhugh_nagumo", "gray_scott", "heat", "sine", "tanh"]


def heat(diffusivity: float = 1.0) -> Equation:
    """``u_t = diffusivity Δu``."""
    return Equation("u_t = D Δu", D=diffusivity)


def fisher(diffusivity: float = 1.0, rate: float = 20.0) -> Equation:
    """``u_t = diffusivity Δu + rate (u - u²)``."""
    return Equation("u_t = D Δu + r (u - u²)", D=diffusivity, r=rate)


def allen_cahn(diffusivity: float = 1.0, rate: float = 6944.0) -> Equation:
    """``u_t = diffusivity Δu + rate (u - u³)``."""
    return Equation("u_t = D Δu + r (u - u³)", D=diffusivity, r=rate)


def sine(diffusivity: float = 0.1, rate: float = 40.0) -> Equation:
    """``u_t = diffusivity Δu + rate sin(πu)``."""
    return Equation("u_t = D Δu + r sin(pi u)", D=diffusivity, r=rate)


def tanh(diffusivity: float = 0.5, rate: float = 10.0) -> Equation:
    """``u_t = diffusivity Δu + rate tanh(u)``."""
    return Equation("u_t = D Δu + r tanh(u)", D=diffusivity, r=rate)


def gray_scott(
    diffusivity_u: float = 0.16,
    diffusivity_v: float = 0.08,
    feed: float = 0.035,
    kill: float = 0.06,
) -> Equation:
    """``u_t = Du Δu - u v² + feed (1 - u)`` and ``v_t = Dv Δv + u v² - (feed + kill) v``."""
    return Equation(
        "u_t = Du Δu - u v² + F (1 - u)",
        "v_t = Dv Δv + u v² - (F + k) v",
        Du=diffusivity_u,
        Dv=diffusivity_v,
        F=feed,
        k=kill,
    )


def fitzhugh_nagumo(
    diffusivity_u: float = 1.0,
    diffusivity_v: float = 5.0,
    stimulus: float = -0.005,
    recovery: float = 1.0,
    decay: float = 1.0,
) -> Equation:
    """``u_t = Du Δu + u - u³ - v + stimulus`` and ``v_t = Dv Δv + recovery (u - decay v)``."""
    return Equation(
        "u_t = Du Δu + u - u³ - v + s",
        "v_t = Dv Δv + r (u - g v)",
        Du=diffusivity_u,
        Dv=diffusivity_v,
        s=stimulus,
        r=recovery,
        g=decay,
    )
