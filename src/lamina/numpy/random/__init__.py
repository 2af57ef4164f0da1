"""Random draws that are the same in eager and graph mode, and fresh on each compiled call."""

from lamina.numpy.random._generator import Generator
from lamina.numpy.random._shared import default_rng, rand, randint, randn
from lamina.numpy.random._shared import shared as _shared_generator

__all__ = [
    "Generator",
    "beta",
    "binomial",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "gamma",
    "geometric",
    "gumbel",
    "laplace",
    "logistic",
    "lognormal",
    "multinomial",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "seed",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "uniform",
]

beta = _shared_generator.beta
binomial = _shared_generator.binomial
chisquare = _shared_generator.chisquare
choice = _shared_generator.choice
dirichlet = _shared_generator.dirichlet
exponential = _shared_generator.exponential
gamma = _shared_generator.gamma
geometric = _shared_generator.geometric
gumbel = _shared_generator.gumbel
laplace = _shared_generator.laplace
logistic = _shared_generator.logistic
lognormal = _shared_generator.lognormal
multinomial = _shared_generator.multinomial
multivariate_normal = _shared_generator.multivariate_normal
normal = _shared_generator.normal
permutation = _shared_generator.permutation
poisson = _shared_generator.poisson
random = _shared_generator.random
seed = _shared_generator.seed
shuffle = _shared_generator.shuffle
standard_cauchy = _shared_generator.standard_cauchy
standard_exponential = _shared_generator.standard_exponential
standard_gamma = _shared_generator.standard_gamma
standard_normal = _shared_generator.standard_normal
standard_t = _shared_generator.standard_t
uniform = _shared_generator.uniform
random_sample = random
