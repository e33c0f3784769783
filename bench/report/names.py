"""Short names for rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from bench.experiment.experiments import Experiment
from bench.spec import Row
from bench.spec.claims import BEST, Selector

# The short name of each shipped builder.
VARIANTS = {
    "wgan": "single GAN",
    "cwgan": "cWGAN",
    "gmgan": "GM-GAN",
    "projection_cgan": "projection cGAN",
    "full_ensemble": "full ensemble",
    "equivalent_ensemble": "equivalent ensemble",
    "regularized_ensemble": "regularized ensemble",
    "random_ensemble": "random-part ensemble",
    "shared_critic_ensemble": "shared-critic ensemble",
    "cluster_ensemble": "cluster ensemble",
    "cluster_cgan": "cluster cGAN",
    "mgan": "MGAN",
}
PLAIN_WITHOUT_KEY = ("reading", "solver")  # options whose values speak for themselves


def builder_of(row: Row) -> str:
    """Return which kind of model the row is. Its variant's name cannot tell, since the user chooses that."""
    return row.candidates[0].cell.builder


def is_built_in(row: Row) -> bool:
    """Return whether the row's builder is a shipped one. A plug-in's cannot take the name of one."""
    return builder_of(row) in VARIANTS


def _label_options(row: Row) -> dict[str, str]:
    """Return the options that the matrix gave the row, as its label spells them."""
    return Selector.parse(row.label).options


def _shared_options(rows: Iterable[Row]) -> set[str]:
    """Return the options that all these rows' labels give, and give the same value."""
    options = [set(_label_options(row).items()) for row in rows]
    return {key for key, _ in set.intersection(*options)}


def _cluster_name(row: Row) -> str:
    members = row.options["members"]
    is_swept = "members" in row.point or f"variant.{row.variant}.members" in row.point
    name = VARIANTS["cluster_ensemble"]
    if members != BEST and not is_swept:
        name += f" of {members}"
    if row.options.get("critic") == "shared":
        name += " (shared critic)"
    return name


def _default_name(row: Row, shared_options: Collection[str]) -> str:
    """Return the paper's name, with the options in which the variant's rows differ.

    A variant that the user named keeps its label.
    """
    builder = builder_of(row)
    if not is_built_in(row) or row.variant != builder:
        return row.label
    options = _label_options(row)
    shown = {key: value for key, value in options.items() if key not in shared_options}
    if builder == "cluster_ensemble":
        name = _cluster_name(row)
        shown.pop("members", None)
        shown.pop("critic", None)
    elif "lam" in options:
        name = "best λ" if options["lam"] == BEST else f"λ = {options['lam']}"
        if builder == "shared_critic_ensemble":
            name = f"shared critic, {name}"
        shown.pop("lam", None)
        if options.get("reading") == "sum":  # under which the same λ is far stronger
            shown["reading"] = "sum"
    else:
        name = VARIANTS[builder]
    details = [value if key in PLAIN_WITHOUT_KEY else f"{key} {value}" for key, value in shown.items()]
    return f"{name} ({', '.join(details)})" if details else name


def short_names(experiment: Experiment) -> dict[str, str]:
    """Return each row's short name, by its label. Rows that would share a name keep their labels."""
    rows = {results.row.label: results.row for results in experiment.models if results.earlier}
    rows |= {results.row.label: results.row for results in experiment.models if not results.earlier}
    rows_by_variant = defaultdict(list)
    for row in rows.values():
        rows_by_variant[row.variant].append(row)
    shared_options = {variant: _shared_options(siblings) for variant, siblings in rows_by_variant.items()}
    names = {label: row.name or _default_name(row, shared_options[row.variant]) for label, row in rows.items()}

    # A name is also taken if it is another row's label, since that row may have to fall back on it.
    uses = Counter(names.values())
    uses.update(label for label, name in names.items() if name != label)
    return {label: name if uses[name] == 1 else label for label, name in names.items()}
