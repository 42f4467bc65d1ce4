"""Forward plus backward."""

from functools import partial

from benchmarks.arrays import K, M, array
from benchmarks.cases import Case, Suite
from benchmarks.suites import indexed, rows
from benchmarks.suites.rows import CUBE, HALVES, LARGE, LONG, MEDIUM, SMALL, TRIPLES

_case = partial(Case, gradient=True)
_weighted = partial(rows.weighted, gradient=True)

SUITE = Suite(
    "The outputs and every input's gradient. The floor reads each input once for both passes.",
    [
        _case("swiglu", array(64 * K), array(64 * K)),
        _case("swiglu", array(M), array(M)),
        _case("gelu", array(M)),
        *(_case("softmax", x) for x in (SMALL, MEDIUM, LARGE, TRIPLES, LONG, HALVES)),
        _case("softmax", MEDIUM, axis=0),
        _case("log_softmax", MEDIUM),
        rows.masked(MEDIUM, gradient=True),
        *(_weighted("layer_norm", x) for x in (SMALL, MEDIUM, LARGE)),
        *(_weighted("rms_norm", x) for x in (MEDIUM, HALVES)),
        _weighted("add_rms_norm", MEDIUM),
        _case("cosine_similarity", MEDIUM, MEDIUM),
        _case("logsumexp", CUBE, axis=1),
        _case("max", MEDIUM, axis=-1),
        _case("var", MEDIUM, axis=0),
        _case("var", MEDIUM),
        indexed.entropy(1024, 1000, gradient=True),
        indexed.rope(16, 512, 128, gradient=True),
        _case("heat_step", array(1000, 1000)),
        _case("correlate1d", array(1000, 1000), array(5)),
        _case("pairwise_distance", array(1000, 16), array(1000, 16)),
    ],
    peers=("torch", "compile", "jax"),
)
