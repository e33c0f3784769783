"""The paper's precision and recall: the PRD curve of Sajjadi et al. 2018, summarised by F_1/8 and F_8.

Equally many real and generated samples are clustered together. The curve is the mean over several seeded clusterings,
and each summary is its greatest value along that curve.
"""

import math

import torch
from torch import Tensor

CLUSTERS = 20
RUNS = 10
ANGLES = 1001
ITERATIONS = 50
MAX_HOST_ELEMENTS = 1 << 20  # up to here a CPU is sooner done than a GPU, which k-means waits for in every round


def k_means(points: Tensor, clusters: int, random: torch.Generator) -> Tensor:
    """Return each point's cluster, by Lloyd's algorithm from a k-means++ start.

    scikit-learn's is no faster, and from the same start can end in other clusters, which would move stored values.
    """
    norms = torch.linalg.vector_norm(points, dim=1).square()
    nearest = torch.full_like(norms, torch.inf)
    chosen = [int(torch.randint(len(points), (), generator=random))]
    for _ in range(clusters - 1):
        to_latest = norms - 2 * (points @ points[chosen[-1]]) + norms[chosen[-1]]
        nearest = torch.minimum(nearest, to_latest.clamp(min=1e-30))
        chosen.append(int(torch.multinomial(nearest.cpu(), 1, generator=random)))

    centres = points[chosen]
    scores = (centres.square().sum(1) - 2 * (points @ centres.T)).T.contiguous()  # (K, N): distances², less `norms`

    # After the first rounds few points move, so only they and the centres that they touch are worked on.
    one_hot = torch.eye(clusters, dtype=points.dtype, device=points.device)
    cluster = scores.min(0).indices
    change = one_hot.index_select(0, cluster).T
    sums, sizes = (change @ points).double(), change.sum(1)
    for _ in range(ITERATIONS - 1):
        touched = (change.abs().sum(1) * sizes).nonzero().flatten()  # an emptied cluster keeps its centre
        centres = (sums / sizes.unsqueeze(1)).index_select(0, touched).to(points.dtype)
        fresh = torch.addmm((centres * centres).sum(1, keepdim=True), centres, points.T, alpha=-2)
        scores.index_copy_(0, touched, fresh)
        moved = (scores.amin(0) < scores.gather(0, cluster.unsqueeze(0)).flatten()).nonzero().flatten()
        if not len(moved):
            break
        joined = scores.index_select(1, moved).min(0).indices
        change = (one_hot.index_select(0, joined) - one_hot.index_select(0, cluster.index_select(0, moved))).T
        cluster.index_copy_(0, moved, joined)
        sums += change @ points.index_select(0, moved)
        sizes += change.sum(1)
    return cluster


def curve(real: Tensor, fake: Tensor) -> Tensor:
    """(2, ANGLES): precision and recall at each slope, from two histograms that each sum to one."""
    slopes = torch.linspace(1e-10, math.pi / 2 - 1e-10, ANGLES, dtype=torch.float64).tan()
    precision = torch.minimum(slopes[:, None] * real, fake).sum(1)
    return torch.stack([precision, precision / slopes]).clamp(0, 1)


def _best_f(precision: Tensor, recall: Tensor, beta: float) -> float:
    return float(((1 + beta**2) * precision * recall / (beta**2 * precision + recall + 1e-10)).max())


@torch.inference_mode()
def prd(real: Tensor, fake: Tensor) -> dict[str, float]:
    count = min(len(real), len(fake))
    if count * real.shape[1] <= MAX_HOST_ELEMENTS:
        real, fake = real.cpu(), fake.cpu()
    random = torch.Generator().manual_seed(0)
    pooled, curves = real.new_empty(2 * count, real.shape[1]), []
    for _ in range(RUNS):
        for features, half in zip((real, fake), pooled.chunk(2), strict=True):
            rows = torch.randperm(len(features), generator=random)[:count].to(features.device)
            half.copy_(features.index_select(0, rows))
        cluster = k_means(pooled.sub_(pooled.mean(0)).float(), CLUSTERS, random).cpu()
        histograms = [half.bincount(minlength=CLUSTERS).double() / count for half in cluster.chunk(2)]
        curves.append(curve(*histograms))
    precision, recall = torch.stack(curves).mean(0)
    return {"prd_precision": _best_f(precision, recall, 1 / 8), "prd_recall": _best_f(precision, recall, 8)}
