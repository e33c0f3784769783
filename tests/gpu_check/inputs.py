"""Finds the images and Inception's weights without a network, and makes stand-ins for what is missing.

Stand-ins serve for timing alone. They go into the scratch folder, beside the overrides that choose them.
Each line printed is a label for the summary.
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch

from bench.commands import cli


def weights(scratch):
    try:
        from pytorch_fid.inception import FID_WEIGHTS_URL
        from torchvision.models import inception_v3
    except ModuleNotFoundError as error:
        (scratch / "extractor").write_text("eval.extractor=pixels")
        return f"Features are PIXELS, so evaluation is far cheaper than with Inception: {error}."
    name = FID_WEIGHTS_URL.rpartition("/")[2]
    if Path(torch.hub.get_dir(), "checkpoints", name).exists():
        return "Inception has its real weights."
    torch.manual_seed(0)
    network = inception_v3(num_classes=1008, aux_logits=False, init_weights=False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)  # so that the features neither vanish nor overflow
    folder = scratch / "untrained/hub/checkpoints"
    folder.mkdir(parents=True)
    torch.save(network.state_dict(), folder / name)
    (scratch / "extractor").write_text("name=timing-only-untrained-inception")  # in the report and every record
    return "Inception is UNTRAINED: for timing only, and its scores mean nothing."


def images(scratch, overrides, classes, per_class):
    with redirect_stdout(sys.stderr):
        if cli.invoke(["fetch", "--matrix", "paper", *overrides, "eval.extractor=pixels"]) == 0:
            return "The images are real."
    labels = np.arange(classes).repeat(per_class)
    noise = np.random.default_rng(0).integers(256, size=(len(labels), 32, 32, 3), dtype=np.uint8)
    np.savez(path := scratch / "made-up.npz", images=noise, labels=labels)
    choice = ["data=npz", f"data.path={path}", "data.test_path=null", "data.holdout=0.4", "data.name=made-up images"]
    (scratch / "images").write_text("\n".join(choice))
    return "The images are MADE UP, since inputs.log shows none were found: for timing only, and scores mean nothing."


if __name__ == "__main__":
    scratch, *overrides = (argument for argument in sys.argv[1:] if argument != "--rehearse")
    print(weights(Path(scratch)))
    print(images(Path(scratch), overrides, *((2, 8) if "--rehearse" in sys.argv else (10, 850))))
