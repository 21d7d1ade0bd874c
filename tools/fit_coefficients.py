"""Fits the polynomials of the scalar functions.

python tools/fit_coefficients.py > include/runtime/scalar/coefficients.h
"""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

mp.dps = 80


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[Any], Any]
    interval: tuple[float, float]
    terms: tuple[int, int]  # for float32 and float64


def odd_tail(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The P for which function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def mapped_erfcx(t: Any) -> Any:
    x = 3 * (1 + t) / (1 - t)
    return (x + 3) * mp.exp(x * x) * mp.erfc(x)


def log_gamma_quotient(t: Any) -> Any:
    return mp.loggamma(2 + t) / t


def digamma_quotient(t: Any) -> Any:
    return mp.digamma(1.5 + t) / (1.5 + t - mp.findroot(mp.digamma, 1.46))


def erfinv_at(w: Any) -> Any:
    """erfinv(x), where w = -log(1 - x^2)."""
    log_complement = -w - mp.log1p(mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda z: mp.log(mp.erfc(z)) - log_complement, mp.sqrt(w))


def central_erfinv(t: Any) -> Any:
    return erfinv_at(t + 2) / mp.sqrt(-mp.expm1(-t - 2))


def outer_erfinv(t: Any) -> Any:
    w = (t + 0.4375) ** -4
    return erfinv_at(w) / mp.sqrt(-w * mp.expm1(-w))


FITS = [
    Fit("EXP", "exp(r) = 1 + r + r^2 P(r)", lambda r: (mp.expm1(r) - r) / r**2,
        (-0.3467, 0.3468), (5, 11)),
    Fit("LOG", "2 atanh(s) = 2s + s^3 P(s^2)", lambda z: 2 * odd_tail(mp.atanh)(z),
        (1e-20, 0.0295), (3, 7)),
    Fit("SIN", "sin(r) = r + r^3 P(r^2)", odd_tail(mp.sin), (1e-20, 2.5), (5, 8)),
    Fit("ASIN", "asin(x) = x + x^3 P(x^2)", odd_tail(mp.asin), (1e-20, 0.25), (6, 13)),
    Fit("ATAN", "atan(x) = x + x^3 P(x^2)", odd_tail(mp.atan), (1e-20, 1), (9, 21)),
    Fit("ERF", "erf(x) = x + x P(x^2)", lambda z: z * odd_tail(mp.erf)(z), (1e-20, 1), (7, 13)),
    Fit("ERFCX", "erfcx(x) = P((x - 3) / (x + 3)) / (x + 3)", mapped_erfcx,
        (-1, 1 - 1e-15), (11, 26)),
    Fit("LOG_GAMMA", "log(gamma(2 + t)) = t P(t)", log_gamma_quotient, (-0.5, 0.501), (9, 19)),
    Fit("DIGAMMA", "digamma(x) = (x - root) P(x - 1.5)", digamma_quotient, (-0.5, 0.5), (10, 22)),
    Fit("ERFINV", "erfinv(x) = x P(w - 2) with w = -log(1 - x^2)", central_erfinv,
        (-2 + 1e-15, 2), (9, 21)),
    Fit("OUTER_ERFINV", "erfinv(x) = x sqrt(w) P(w^(-1/4) - 0.4375)", outer_erfinv,
        (-0.247, 0.27), (17, 24)),
]  # fmt: skip


def definition(fit: Fit, real: type[np.floating], terms: int) -> str:
    coefficients = mp.chebyfit(fit.function, fit.interval, terms)
    bits, suffix = (32, "f") if real is np.float32 else (64, "")
    values = ", ".join(f"{real(float(value))!s}{suffix}" for value in coefficients)
    lines = textwrap.wrap(values, 94, break_on_hyphens=False)
    return " \\\n    ".join([f"#define RT_{fit.name}_POLYNOMIAL_{bits}", *lines])


def main() -> None:
    print("/* Chebyshev fits, highest power first. Written by tools/fit_coefficients.py. */")
    for fit in FITS:
        print(f"\n/* {fit.meaning}, for P on {list(fit.interval)} */")
        for real, terms in zip((np.float32, np.float64), fit.terms):
            print(definition(fit, real, terms))


if __name__ == "__main__":
    main()
