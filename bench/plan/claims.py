"""Which of a matrix's claims a plan declares, and whether its data can decide them."""

from bench.data.dataset import NOT_DOWNLOADED
from bench.evaluation import prd
from bench.evaluation.metrics import METRICS
from bench.spec import DataFacts, Eval, Matrix, Row
from bench.spec.claims import Claim, Selector
from bench.system.errors import InputError


def _why_undefined(metric: str, evaluation: Eval, references: list[DataFacts]) -> str | None:
    """Return why a metric can have no value against one of these sets, judging by the evidence that it needs."""
    needs = METRICS[metric].needs
    extractor = METRICS[metric].metric.extractor
    if extractor and extractor not in evaluation.extractor:
        return f"it needs {extractor} in eval.extractor"
    if "kept_share" in needs:
        return "it is measured only on truncated samples"
    for data in references:
        if "to_support" in needs and not data.is_points:
            return f"it needs 2-D points, and {data.name} has images"
        if metric == "between" and data.held_out is None and data.fingerprint != NOT_DOWNLOADED:
            return f"it is calibrated on held-out samples, and {data.name} has none"
        if "prd_summary" in needs and sum(data.counts) < prd.CLUSTERS:
            return f"it needs {prd.CLUSTERS} training images, and {data.name} has {sum(data.counts)}"
        if "prd_summary" in needs and evaluation.samples < prd.CLUSTERS:
            return f"it needs eval.samples of at least {prd.CLUSTERS}"
    return None


def _why_a_row_lacks(claim: Claim, rows: list[Row]) -> str | None:
    """Return why one of a claim's rows can have no value of its metric."""
    needs_generator = "generator" in METRICS[claim.metric].needs
    for side in (claim.left, claim.right):
        for row in rows:
            if row.variant != side.variant:
                continue
            if needs_generator and row.files:
                return f"it needs a generator, and {row.label} has only samples"
            if needs_generator and side.truncation:
                return "it needs the whole latent space, so a truncated row lacks it"
            if side.truncation and side.truncation not in row.truncations:
                measured = ", ".join(row.truncations) or "none"
                return (
                    f"{row.label} is not truncated by {side.truncation}. "
                    f"Its truncations, from eval.truncate and eval.keep, are: {measured}"
                )
    return None


def check_select_on(matrix: Matrix, references: list[DataFacts]) -> None:
    """Refuse to tune by a metric that no trial would have."""
    reason = _why_undefined(matrix.select_on, matrix.eval, references)
    if reason:
        raise InputError(f"select_on={matrix.select_on} cannot choose anything: {reason}")


def declared(matrix: Matrix, inherited: set[str], rows: list[Row], references: list[DataFacts]) -> tuple[str, ...]:
    """Return the user's own claims, and the inherited ones that these rows and data can decide."""

    def has_row(side: Selector) -> bool:
        return any(side.selects(row.variant, row.options) for row in rows)

    claims = []
    for text in matrix.claims:
        claim = Claim.parse(text)
        reason = _why_undefined(claim.metric, matrix.eval, references) or _why_a_row_lacks(claim, rows)
        if text in inherited and (reason or not has_row(claim.left) or not has_row(claim.right)):
            continue
        if reason:
            raise InputError(f"claim '{text}' cannot be judged on {claim.metric}: {reason}")
        chosen_options = claim.left.best + claim.right.best
        if chosen_options and not matrix.selection_seeds:
            raise InputError(f"a claim says {chosen_options[0]}=best, which needs selection_seeds to choose it on")
        claims.append(text)
    return tuple(claims)
