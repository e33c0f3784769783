"""One test for each private name of PyTorch. A failure here means that this release of torch has changed that name."""

import ast
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

from bench.models import torch_internals
from tests.helpers import ROOT, close


@contextmanager
def relying_on(name, consequence):
    try:
        yield
    except Exception as error:
        pytest.fail(
            f"{name} has changed in torch {torch.__version__}, so {consequence}; "
            f"mend models/torch_internals.py ({error!r})"
        )


def test_fused_adam_is_adam(float64):
    ours, mean, square = torch.randn(3, 4), torch.zeros(3, 4), torch.zeros(3, 4)
    theirs = ours.clone()
    reference = torch.optim.Adam([theirs], 0.25, (0.5, 0.9), 1e-3)
    rate = torch.tensor(0.25)
    with relying_on("torch._fused_adam_", "training and latent recovery are broken"):
        for count in torch.arange(1, 6, dtype=torch.float32):
            theirs.grad = torch.randn(4, 3).T
            reference.step()
            torch_internals.fused_adam([ours], [theirs.grad], [mean], [square], count, rate, (0.5, 0.9), 1e-3)
        close(ours, theirs)


@pytest.mark.parametrize("leaves", [True, False])
def test_the_engine_tells_which_gradients_a_pass_uses(leaves):
    answers = []

    class Sum(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            return a + b

        @staticmethod
        def backward(ctx, gradient):
            answers.append([torch_internals.gradient_is_used(ctx, index) for index in (0, 1)])
            return gradient, gradient

    a, b = (torch.ones((), requires_grad=True) for _ in range(2))
    with relying_on("torch._C._will_engine_execute_node", "the strided convolutions' gradients are wrong or wasteful"):
        for wanted in ([a], [b], [a, b]):
            total = Sum.apply(a, b) if leaves else Sum.apply(2 * a, 2 * b)
            torch.autograd.grad(total, wanted)
        assert answers == [[True, False], [False, True], [True, True]]


def test_a_dispatch_mode_sees_the_backward_pass_and_the_optimiser():
    seen = []

    class Watcher(torch_internals.DispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.overloadpacket.__name__)
            return func(*args, **(kwargs or {}))

    x, one = torch.ones(2, 2, requires_grad=True), torch.tensor(1.0)
    with relying_on("TorchDispatchMode", "FLOPs are miscounted, and train.flops with them"):
        with Watcher():
            gradients = torch.autograd.grad((x @ x).sum(), x)
            moments = [torch.zeros(2, 2)], [torch.zeros(2, 2)]
            torch_internals.fused_adam([x.detach()], gradients, *moments, one, one, (0.5, 0.9), 1e-8)
        assert (seen.count("mm"), seen.count(torch_internals.FUSED_ADAM)) == (3, 1)


def test_a_dispatch_mode_does_not_import_the_compiler():
    script = (
        "import sys, torch\n"
        "from bench.plan.costs import count_flops\n"
        "print(count_flops(lambda: torch.ones(2, 3) @ torch.ones(3, 4)), 'torch._dynamo' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    with relying_on("TorchDispatchMode._should_skip_dynamo", "planning a run is slower"):
        assert printed.split() == ["48", "False"]


def test_a_view_leads_to_the_tensor_that_it_views():
    whole = torch.empty(4, 4, device="meta")
    with relying_on("Tensor._base", "the estimate of memory is wrong"):
        assert torch_internals.viewed_tensor(whole[1:].T) is whole
        assert torch_internals.viewed_tensor(whole) is whole


def test_export_takes_a_promise_about_a_size():
    class Padding(torch.nn.Module):
        def forward(self, count):
            length = count.item()
            torch_internals.promise_to_export(length >= 2)
            return torch.zeros(length) if length > 1 else torch.ones(1)

    with relying_on("torch._check", "ensembles cannot be exported"):
        program = torch.export.export(Padding(), (torch.tensor(3),), strict=True)
        assert program.module()(torch.tensor(5)).tolist() == [0] * 5


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_torch_names(source):
    """Private names that are reached or imported from `torch`, or that its tensors, modules and modes have."""
    holders = torch.Tensor, torch.nn.Module(), torch_internals.DispatchMode, torch.nn.functional
    of_torch = {name for holder in holders for name in dir(holder)}
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            if ast.unparse(node).startswith(("torch.", "nn.", "F.")) or node.attr in of_torch:
                names.append(node.attr)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "torch":
            names += [*node.module.split("."), *(alias.name for alias in node.names)]
        elif isinstance(node, ast.alias) and node.name.startswith("torch."):
            names += node.name.split(".")
        elif isinstance(node, ast.ClassDef) and node.bases:
            names += [item.name for item in node.body if isinstance(item, ast.FunctionDef) and item.name in of_torch]
    return set(filter(is_private, names))


def test_no_other_file_uses_a_private_name_of_torch():
    files = {path.resolve() for folder in ("bench", "models", "docs") for path in (ROOT / folder).rglob("*.py")}
    uses = [(path.name, private_torch_names(path.read_text("utf-8"))) for path in files]
    tested = {"_fused_adam_", "_C", "_will_engine_execute_node", "_python_dispatch", "_should_skip_dynamo"}
    tested |= {"_base", "_check"}
    assert [(file, names) for file, names in uses if names] == [("torch_internals.py", tested)]
