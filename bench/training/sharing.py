"""Equation 4's penalty, Σ over pairs j < k of |θ_j − θ_k|. Every `theta` is (M, ...)."""

import torch
from torch import Tensor, nn

from bench.models import Sharing

PAIRWISE_MEMBERS = 16  # up to here, comparing all pairs is cheaper than sorting


def strength(sharing: Sharing, theta: Tensor) -> float:
    """λ for each weight of one tensor. The mean reading averages within the tensor."""
    return sharing.lam / theta[0].numel() if sharing.reading == "mean" else sharing.lam


def subgradient(theta: Tensor) -> Tensor:
    """For each weight: the members below it less the members above it. Ties count zero."""
    if len(theta) <= PAIRWISE_MEMBERS:
        return (theta.unsqueeze(1) - theta).sign_().sum(1)
    ordered, order = theta.flatten(1).T.contiguous().sort()  # (weights, M)
    rank = torch.arange(len(theta), device=theta.device)
    # Equal values form a run; the members outside it lie before its first rank and after its last.
    new_run = ordered != ordered.roll(1, 1)
    below = (rank * new_run).cummax(1).values
    above = (rank * new_run.roll(-1, 1).flip(1)).cummax(1).values.flip(1)
    return torch.empty_like(ordered).scatter_(1, order, (below - above).to(theta.dtype)).T.reshape(theta.shape)


def isotonic(values: Tensor) -> Tensor:
    """The nearest sequence that never falls along axis 0: x_i = max over j ≤ i, min over k ≥ i, of mean(j…k).

    Unlike pooling adjacent violators, this takes the same steps whatever the values, so it runs on all
    weights at once without asking the host. Members of one pool get the very same number.
    """
    count = len(values)
    fitted = torch.full_like(values, -torch.inf)
    for j in range(count):
        lengths = torch.arange(1, count - j + 1, device=values.device).unsqueeze(1)
        means = values[j:].cumsum(0) / lengths
        for k in reversed(range(count - j - 1)):
            torch.minimum(means[k], means[k + 1], out=means[k])
        torch.maximum(fitted[j:], means, out=fitted[j:])
    return fitted


def proximal(theta: Tensor, step: Tensor) -> Tensor:
    """argmin over x of ½‖x − θ‖² + step · Σ|x_j − x_k|, for θ of shape (M, weights) and a step per weight.

    It sorts one weight's K values, subtracts step · (2r − K − 1) from the r-th smallest, and applies isotonic
    regression. Its time grows with K², so the subgradient suits hundreds of members better.
    """
    members = len(theta)
    ordered, order = theta.sort(0)
    pull = torch.arange(1 - members, members, 2, device=theta.device).unsqueeze(1)  # 2r − K − 1
    # In float64, since a large step cancels itself within a pool and would take the digits of θ with it.
    fitted = isotonic(ordered.double() - step.double() * pull)
    return torch.empty_like(theta).scatter_(0, order, fitted.to(theta.dtype))


def distinct_parameters(network: nn.Module) -> int:
    """The parameter count if members that agree on a weight exactly stored it once.

    BatchNorm's running statistics are no parameters. They are never shared, even in a fully tied ensemble.
    """
    ordered = (parameter.detach().sort(0).values for parameter in network.parameters())
    return sum(theta[0].numel() + int((theta[1:] != theta[:-1]).sum()) for theta in ordered)
