"""Made-up results with as many rows, claims and remarks as a real study has."""

from tests.report import made

ENSEMBLE = "equivalent_ensemble"
SEEDS = (0, 1, 2, 3, 4)
SPREAD = (0.94, 0.97, 1, 1.03, 1.06)  # of each seed's value
STILL_IMPROVING = {"curve": lambda step: 2 - step / 1500}
CLUSTERS = "shared_critic_clusters(critic=shared)"


def around(value):
    return [value * factor for factor in SPREAD]


def digits(folder):
    """Eight rows and ten claims, as `quick` has. Every row still improves, and three are over the budget."""
    weak, strong, strongest = (f"regularized_ensemble(lam={lam}, reading=mean)" for lam in (0.001, 0.01, 1))
    # For each row, its distance, its share between the classes and its generator's size.
    table = {
        "wgan": (10.3, 0.348, 66_240),
        "cwgan": (2.4, 0.034, 76_480),
        "gmgan": (2.5, 0.039, 76_800),
        "full_ensemble": (2.1, 0.022, 662_400),
        ENSEMBLE: (5.3, 0.053, 60_300),
        weak: (5.2, 0.055, 60_300),
        strong: (5.5, 0.064, 60_300),
        strongest: (14, 0.162, 60_300),
    }
    rows = []
    for label, (_, _, size) in table.items():
        facts = {"generator_params": size, "generator_flops": 10**9}
        rows.append(made.row(label, steps=1500, allowance=66_240, facts=facts))
    pairs = [(ENSEMBLE, "wgan"), ("full_ensemble", "wgan"), ("full_ensemble", ENSEMBLE), (weak, ENSEMBLE)]
    pairs += [(strong, ENSEMBLE), (weak, "wgan"), (weak, "cwgan")]
    claims = [f"{left} beats {right} on fd" for left, right in pairs]
    claims += [f"{left} beats wgan on between" for left in (ENSEMBLE, "cwgan", "gmgan")]
    plan = made.with_classifier(made.plan(rows, seeds=SEEDS, claims=claims, extractors=("classifier",)))
    plan = made.ask(folder, made.checked(folder, plan))
    for label, (fd, between, _) in table.items():
        others = {"precision": around(0.712), "recall": around(0.834), "mse": around(0.00231)}
        made.finish(folder, plan, label, around(fd), between=around(between), **others, **STILL_IMPROVING)
    return folder


def photos(folder):
    """Five rows that still improve. The paper's claim is not the first, and only one extractor decides it."""
    distances = {
        "wgan": (100, 50),
        "projection_cgan": (80, 40),
        ENSEMBLE: (173, 52),
        "shared_critic_ensemble": (60, 45),
        CLUSTERS: (90, 49),
    }
    ensemble = {"steps": 1500, "facts": {"members": 3}}
    rows = [made.row("wgan", steps=1500), made.row("projection_cgan", steps=1500, facts={"follows_classes": True})]
    rows += [made.row(ENSEMBLE, **ensemble), made.row("shared_critic_ensemble", **ensemble)]
    name = "cluster ensemble (shared critic)"
    rows.append(made.row(CLUSTERS, builder="cluster_ensemble", name=name, order=9, **ensemble))
    claims = [f"shared_critic_ensemble beats {right} on fd" for right in ("projection_cgan", "wgan", ENSEMBLE)]
    claims += [f"{ENSEMBLE} beats wgan on fd", "shared_critic_clusters beats wgan on fd"]
    extractors = ("resnet18_64px", "pixels")
    plan = made.plan(rows, seeds=SEEDS, claims=claims, extractors=extractors, data=[made.corpus("photographs")])
    plan = made.ask(folder, plan)
    for label, values in distances.items():
        fd = {extractor: around(value) for extractor, value in zip(extractors, values, strict=True)}
        cell, *_ = made.finish(folder, plan, label, fd, **STILL_IMPROVING)
        made.picture(cell.picture("samples", 1500, ".png"), 10)
    return folder


def shapes(folder):
    """2-D data, on which the ensemble wins both on the distance and on the share that is off the support."""
    corpus = made.corpus("shapes")
    corpus = corpus.replace(facts=corpus.facts.replace(shape=(2, 1, 1)))
    rows = [made.row("wgan", truncations=("jacobian 0.9", "support")), made.row(ENSEMBLE)]
    claims = [f"{ENSEMBLE} beats wgan on {metric}" for metric in ("fd", "off_support")]
    plan = made.ask(folder, made.plan(rows, seeds=SEEDS, claims=claims, data=[corpus]))
    for label, fd, off_support in (("wgan", 0.0123, 0.104), (ENSEMBLE, 0.00456, 0.0021)):
        made.finish(folder, plan, label, around(fd), off_support=around(off_support), kept=around(0.9))
    return folder
