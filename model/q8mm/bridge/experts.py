"""How many tokens each expert of a mixture gets, where there is no text to tell."""

from functools import cache
from statistics import NormalDist

import numpy as np

_FAVOUR = 0.8  # The standard deviation of the logarithm of an expert's odds, as in Granite on English text.
_MOST_DRAWS, _MOST_SCORES = 256, 1 << 21
_ARRAY_COLS = np.array([2, 4, 8, 16, 32])[:, None, None]


@cache
def typical_rows(experts: int, tokens: int, used: int) -> tuple[int, ...]:
    """For each expert in use, if every token picks `used` of them at random.

    An array rounds each job's rows up, and one draw stands for all layers. So it is the draw that loses as
    much to that rounding as they do on average.
    """
    rng, draws = np.random.default_rng(0), min(_MOST_SCORES // (tokens * experts) + 1, _MOST_DRAWS)
    odds = [NormalDist(0, _FAVOUR).inv_cdf((expert + 0.5) / experts) for expert in range(experts)]
    scores = rng.permutation(odds) + rng.gumbel(size=(draws, tokens, experts))
    rows = (scores >= np.sort(scores)[..., -used, None]).sum(axis=1)
    rounded = (rows + -rows % _ARRAY_COLS).sum(axis=2)
    typical = np.square(rounded / rounded.mean(axis=1, keepdims=True) - 1).sum(axis=0).argmin()
    return tuple(filter(None, rows[typical].tolist()))
