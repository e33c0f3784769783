"""The steps, with the most informative first."""

from importlib.util import find_spec
from typing import NamedTuple

NO_GPU = 3  # the first step's exit code when there is nothing to check

TINY = ["data.size=16", "model.width=8", "model.latents=4", "train.batch=4", "variant.equivalent_ensemble.width=2"]
TINY += ["train.critic_steps=1"]
TINY_RUN = [*TINY, "train.steps=2", "train.burst=1", "eval.points=1"]
TINY_RUN += ["eval.samples=20", "eval.curve_samples=null", "eval.mse.images=2", "eval.mse.steps=2"]
ONE_OF_EACH = ["lam=[0.001]", "reading=[mean]"]
EVALUATION_ONLY = [*ONE_OF_EACH, "train.steps=10", "train.burst=1"]  # a step for each point, and too few to compile
SHORT_RUN = [*ONE_OF_EACH, "train.steps=50", "train.burst_first=1", "eval.points=1"]
SHORT_RUN += ["eval.samples=2000", "eval.curve_samples=null", "eval.mse.images=100", "eval.mse.steps=20"]
SHORT_RUN += ["data.per_class=500"]


class Step(NamedTuple):
    name: str
    seconds: int  # its own share, to which comes whatever the steps before it left over
    arguments: list[str]  # for Python


def steps(rehearse, overrides, scratch, folder):
    """A generator, since the `inputs` step may write overrides for the later ones."""

    def own(name, seconds, module, *arguments):
        return Step(name, seconds, ["-m", f"tests.gpu_check.{module}", *["--rehearse"] * rehearse, *arguments])

    def written(name):
        return (scratch / name).read_text().splitlines() if (scratch / name).exists() else []

    paper = ["-m", "bench", "run", "--matrix", "paper", "name=timing-only", "seeds=[0]", *overrides]
    yield own("machine", 25, "machine")
    yield own("trials", 290, "trials")
    yield own("inputs", 30, "inputs", str(scratch), *overrides)
    # These two need no images, and must count CIFAR-10's. On a CPU the estimate would spend minutes on Inception.
    paper += written("extractor")
    tiny = [*TINY_RUN, "variants=[gmgan,equivalent_ensemble]", "eval.extractor=pixels"]
    yield Step("plan", 20, [*paper, *tiny * rehearse, "--dry-run", "--json"])
    yield Step("estimate", 80, [*paper, *(tiny if rehearse else EVALUATION_ONLY), "--estimate", "--json"])
    # Without conftest.py the tests need pytest alone, and run on whatever device there is.
    tests = ["-m", "pytest", "tests/test_cuda.py", "--noconftest", "-p", "no:cacheprovider", "-v"]
    if rehearse:
        tests += ["-k", "not ensemble or regularized"]
    else:
        tests += ["tests/kernels/test_operators.py", "-k", "not tile_configuration"]
        tests += ["-p", "xdist.plugin", "--numprocesses", "8"] * bool(find_spec("xdist"))
    yield Step("tests", 160, tests)
    short = [*TINY_RUN, "variants=[equivalent_ensemble]"] if rehearse else SHORT_RUN
    yield Step("run", 100, [*paper, *short, *written("images"), "--out", str(folder / "results")])
