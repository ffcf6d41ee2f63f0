"""Seeded expressions of x, y and z, as text that is both our language and NumPy's."""

import numpy as np
from scipy import special

# Each keeps its argument inside its domain.
UNARY = [
    *(
        f"{name}({{}})"
        for name in ("tanh", "sin", "cos", "atan", "erf", "sigmoid", "softplus", "abs")
    ),
    *("exp(sin({}))", "log(1 + exp({}))", "log(0.5 + ({})**2)", "sqrt(1.5 + cos({}))", "relu({})"),
    *(
        "({})**2",
        "({})**3",
        "(2 + tanh({}))**-1.5",
        "1/(1 + 2*exp(-({})))",
        "-({})",
        "sinh(atan({}))",
    ),
    *(
        "asin(0.9*sin({}))",
        "acos(0.9*tanh({}))",
        "tan(tanh({}))",
        "atanh(0.8*cos({}))",
        "cosh(sin({}))",
    ),
    *("exprel(sin({}))", "clip({}, -0.4, 1.3)", "log1p(({})**4)"),
]
BINARY = [
    *("({}) + ({})", "({}) - 0.7*({})", "({})*({})", "({})/(1.2 + ({})**2)", "maximum({}, {})"),
    *(
        "minimum({}, {})",
        "(1.5 + sin({}))**tanh({})",
        "hypot({}, 1 + abs({}))",
        "logaddexp({}, {})",
    ),
    *("({0})*({1})/(1 - exp(-0.3*({1})))", "exp(tanh({0}))/(2 + exp(tanh({0}))) + ({1})"),
]
JUMPING = ["where(({}) > 0.1, {}, y)", "atan2({}, 0.1 + z + 0*({}))", "sign({}) + (({}) <= 0.2)"]
NUMPY = {
    **vars(np),
    **{"erf": special.erf, "sigmoid": special.expit, "exprel": special.exprel},
    **{"softplus": lambda x: np.logaddexp(0, x), "relu": lambda x: np.maximum(x, 0)},
}


def expression(generator, depth, jumps=False):
    if depth == 0:
        return f"{generator.uniform(0.2, 1.5):.3f}*{generator.choice(list('xyz'))} + {generator.normal():.2f}"
    form = generator.choice(UNARY if generator.random() < 0.4 else BINARY + JUMPING * jumps)
    return form.format(*(expression(generator, generator.integers(depth), jumps) for _ in range(2)))


def system(seed, depth=4, jumps=False):
    """The text of a flow, and the same as a NumPy function of (t, state)."""
    generator = np.random.default_rng(seed)
    rates = [f"{expression(generator, depth, jumps)} - {name}" for name in "xyz"]
    text = "\n".join(f"{name}' = {rate}" for name, rate in zip("xyz", rates, strict=True))
    source = f"def rule(t, state):\n    x, y, z = state\n    return [{', '.join(rates)}]"
    exec(source, names := {**NUMPY, "__name__": "generated"})
    return text.replace("maximum", "max").replace("minimum", "min"), names["rule"]
