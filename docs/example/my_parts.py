"""A plug-in: a loss and a metric."""

from bench.plugin import register_metric, register_objective


@register_objective
def least_squares(real, fake):
    """The critic's scores, each (B,) -> the critic's loss and the generator's."""
    return (real - 1).square() + fake.square(), (fake - 1).square()


@register_metric(better="lower", title="mean gap")
def mean_gap(real, fake):
    """Features, each (N, D) -> a number."""
    return (real.mean(0) - fake.mean(0)).norm()
