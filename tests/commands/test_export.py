"""An exported generator gives the sampler's own output, in a process that cannot import this package."""

import io
import subprocess
import sys
import zipfile

import pytest
import torch
from torch import nn

from bench.building import plugins
from bench.commands.export import exported
from bench.models import BUILDERS, Setup, ensemble, single
from bench.system.errors import InputError
from tests.helpers import ROOT

CHECK = """
import sys
sys.modules["bench"] = None
import torch

for name, batches in torch.load("expected.pt").items():
    generator = torch.export.load(f"{name}.pt2").module()
    for z, y, x in batches:
        torch.testing.assert_close(generator(z, y), x, rtol=1e-4, atol=1e-5)
    for wrong in (-1, 3):
        try:
            generator(z[:1], torch.tensor([wrong]))
        except (IndexError, RuntimeError):
            print(name, "refuses", wrong)
"""


class Conditional(nn.Module):
    def __init__(self, setup, width):
        super().__init__()
        self.embedding, self.linear = nn.Embedding(3, 5), nn.Linear(5, 256)

    def forward(self, z, y):
        return self.linear(z + self.embedding(y)).view(len(z), 1, 16, 16).tanh()


def models():
    images = Setup(3, (1, 16, 16), 5, 4)
    yield "mixture", BUILDERS["gmgan"](images)
    yield "dcgan", BUILDERS["shared_critic_ensemble"](Setup(3, (3, 16, 16), 5, 8), latents=2)
    yield "resnet", BUILDERS["cwgan"](Setup(3, (3, 16, 16), 5, 2, "resnet"))
    yield "points", BUILDERS["cluster_ensemble"](Setup(1, (2, 1, 1), 2, 16, "mlp"), members=3)
    with plugins.loaded([str(ROOT / "docs/example/my_model.py")], trust=True):
        example = BUILDERS["my_ensemble"](images)
    yield "example", example
    yield "conditional", single(images, Conditional, Conditional, conditional=True)


@torch.no_grad()
def one_at_a_time(gan, y):
    z = torch.randn(len(y), gan.latents)
    x = [gan.generator(a.expand(gan.members, 1, -1), k.expand(gan.members, 1)) for a, k in zip(z, y, strict=True)]
    return z, y, torch.stack([by_member[k % gan.members, 0] for by_member, k in zip(x, y, strict=True)])


def test_exported_generators_need_only_torch(tmp_path):
    expected = {}
    for name, gan in models():
        for _ in range(30):  # so that BatchNorm's statistics matter, and the output is not faint
            gan.generator(torch.randn(gan.members, 8, gan.latents), torch.randint(3, (gan.members, 8)))
        content = exported(gan.generator.eval(), gan.members, gan.latents, classes=3)
        (tmp_path / f"{name}.pt2").write_bytes(content)
        expected[name] = [
            one_at_a_time(gan, y) for y in (torch.tensor([2]), torch.ones(3).long(), torch.randint(3, (40,)))
        ]
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text = b"".join(map(archive.read, archive.namelist()))
        assert not any(trace.encode() in text for trace in (str(ROOT), sys.prefix, '.py"', "bench"))
    torch.save(expected, tmp_path / "expected.pt")
    result = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [f"{name} refuses {wrong}" for name in expected for wrong in (-1, 3)]


def test_a_generator_that_branches_on_its_data_is_refused_in_one_line(capfd):
    class Branching(nn.Linear):
        def forward(self, z):
            return super().forward(z if z.sum() > 0 else -z)

    gan = ensemble(Setup(2, (2, 1, 1), 2, 1), lambda *_: Branching(2, 2), lambda *_: nn.Linear(2, 1), width=1)
    with pytest.raises(InputError, match=r"^torch.export cannot trace this generator: [^\n]+$"):
        exported(gan.generator, 2, 2)
    assert capfd.readouterr() == ("", "")
