"""Which extractors may judge: those that tell the gross controls from held-out samples."""

from typing import NamedTuple

from bench.spec import Plan, Protocol, Row
from bench.spec.classifier import CLASSIFIER
from bench.store import MatrixFolder
from bench.store.records import Calibration
from bench.system.errors import InputError

GROSS_CONTROLS = ("gaussian", "blends", "few_images")
# A gross control's distance must exceed the held-out samples' by both of these.
LEAST_DEVIATIONS = 4  # of the held-out distance's sampling noise. That is about three of the difference's.
LEAST_SHARE = 0.03  # of the real features' total variance, so that a trifle does not pass on many samples


class Check(NamedTuple):
    """One extractor's controls on one data set."""

    distances: dict[str, float]  # of `held_out` and of each control
    threshold: float  # that a gross control must exceed
    is_large_enough: bool  # each gross control's excess is no trifle, so only sampling noise can fail it

    @property
    def missed(self) -> list[str]:
        """The gross controls that it cannot tell from held-out samples."""
        return [control for control in GROSS_CONTROLS if self.distances[control] <= self.threshold]


def check_of(calibration: Calibration, protocol: Protocol, key: str) -> Check | None:
    """Return the check that a calibration holds, or None if its controls were not measured. `key` is that of `fd`."""
    distances = {}
    for name, measured in calibration.rows.items():
        measurement = measured.find(protocol)
        distance = measurement.values.get(key) if measurement else None
        if name != "replay" and isinstance(distance, float):
            distances[name] = distance
    scale = calibration.scale
    if scale is None or not {"held_out", *GROSS_CONTROLS} <= distances.keys():
        return None
    for_noise = LEAST_DEVIATIONS * scale.sampling_noise
    for_size = LEAST_SHARE * scale.variance
    held_out = distances["held_out"]
    is_large_enough = all(distances[control] > held_out + for_size for control in GROSS_CONTROLS)
    return Check(distances, held_out + max(for_noise, for_size), is_large_enough)


def checks_at(row: Row, plan: Plan, folder: MatrixFolder) -> dict[str, Check]:
    """Return the check of each extractor that has one, on a row's data."""
    job = plan.job(row, row.candidates[0], 0)
    checks = {}
    for protocol in plan.protocols(row):
        check = check_of(folder.calibration(job, protocol), protocol, plan.metric("fd").key)
        if check:
            checks[protocol.extractor] = check
    return checks


def judges_of(plan: Plan, folder: MatrixFolder) -> tuple[str, ...] | None:
    """Return the extractors that pass on all of a plan's data sets, or None if some have not been checked."""
    judges = plan.eval.extractor
    for row in plan.rows_by_data():
        checks = checks_at(row, plan, folder)
        if len(checks) < len(plan.eval.extractor):
            return None
        judges = tuple(extractor for extractor in judges if not checks[extractor].missed)
    return judges


def why_no_verdict(metric: str, plan: Plan, row: Row) -> str | None:
    """Return why a claim on this metric cannot be judged on a row's data, if it cannot."""
    classifier = plan.classifier(row)
    if metric != "between" or classifier is None:
        return None
    if classifier.classes_are_apart is None:
        return "too few samples are held out for between to give a verdict"
    if not classifier.classes_are_apart:
        return "the classes overlap, so between gives no verdict"
    if plan.judges is not None and CLASSIFIER not in plan.judges:
        return f"the {CLASSIFIER} failed its controls, so between gives no verdict"
    return None


def with_judges(plan: Plan, folder: MatrixFolder) -> Plan:
    """Return a new plan with its judges. The first tunes and draws the curves in place of an extractor that failed."""
    judges = judges_of(plan, folder)
    plan = plan.replace(judges=judges)
    only_extractor = plan.metric(plan.select_on).extractor
    if judges and plan.tune and only_extractor and only_extractor not in judges:
        raise InputError(f"select_on={plan.select_on} cannot choose anything: {only_extractor} failed its controls")
    if judges and plan.curve_extractor not in judges and not plan.eval.curve_extractor:
        plan = plan.replace(eval=plan.eval.replace(curve_extractor=judges[0]))
    if judges and plan.selection_seeds and judges[0] != plan.eval.extractor[0]:
        others = [extractor for extractor in plan.eval.extractor if extractor != judges[0]]
        plan = plan.replace(trial_eval=plan.eval.replace(extractor=(judges[0], *others)))
    return plan
