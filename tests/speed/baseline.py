"""The models trained the usual way: plain modules, one member after another, a DataLoader, eager float32.

On a GPU, convolutions use TF32, as they do by default.
"""

from itertools import combinations

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from tests import plain


class Resized(Dataset):
    """As torchvision's CIFAR10 holds its images."""

    def __init__(self, images, labels, size):
        self.images, self.labels = images, labels
        self.transform = transforms.Compose(
            [transforms.Resize(size), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
        )

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        return self.transform(Image.fromarray(self.images[i].squeeze())), self.labels[i]


def endless(loader):
    while True:
        yield from loader


class Conditioned(nn.Module):
    """A plain network with the class conditioning of ours, if that has any."""

    def __init__(self, network, ours):
        super().__init__()
        self.first, self.rest = network[0], network[1:]
        self.class_bias = self.matrices = self.means = None
        if ours.class_bias is not None:
            self.class_bias = nn.Parameter(ours.class_bias.weight[0].detach().clone())
        if getattr(ours, "mixture", None) is not None:
            self.matrices, self.means = (nn.Parameter(p[0].detach().clone()) for p in ours.mixture.parameters())

    def forward(self, x, y):
        if self.matrices is not None:
            x = (self.matrices[y] @ x.flatten(2) + self.means[y, :, None])[..., None]
        x = self.first(x)
        return self.rest(x if self.class_bias is None else x + self.class_bias[y])


class Baseline:
    def __init__(self, gan, setup, width, recipe, images, labels, device):
        self.recipe, self.latents, self.device, self.sharing = recipe, setup.latents, device, gan.sharing
        pairs = plain.members(gan, setup, width)
        self.generators = [Conditioned(generator, gan.generator).to(device) for generator, _ in pairs]
        self.critics = [Conditioned(critic, gan.critic).to(device) for _, critic in pairs]
        self.is_conditional, self.labels = gan.critic.class_bias is not None, None
        self.optimisers = {
            net: torch.optim.RMSprop(net.parameters(), recipe.lr) for net in self.generators + self.critics
        }
        self.batch = recipe.member_batch(gan.members, setup.classes)
        cuda = device.type == "cuda"  # there, spare cores can load ahead, and cuDNN may autotune
        torch.backends.cudnn.benchmark = cuda
        # Forked, as is usual on Linux: spawned workers would each import torch, one after another.
        ahead = {"num_workers": 2, "persistent_workers": True, "pin_memory": True, "multiprocessing_context": "fork"}
        options = ahead if cuda else {}
        pools = [slice(None)] if gan.members == 1 else [labels == k for k in range(gan.members)]
        datasets = [Resized(images[pool], labels[pool], setup.shape[-1]) for pool in pools]
        self.loaders = [
            endless(DataLoader(dataset, self.batch, shuffle=True, drop_last=True, **options)) for dataset in datasets
        ]

    def noise(self, k):
        return torch.randn(self.batch, self.latents, 1, 1, device=self.device)

    def real(self, k):
        images, labels = next(self.loaders[k])
        self.labels = labels.to(self.device) if self.is_conditional else None
        return images.to(self.device)

    def update(self, networks, loss_of):
        losses = []
        for k, network in enumerate(networks):
            network.zero_grad()
            loss = loss_of(k)
            loss.backward()
            losses.append(loss.item())
        if self.sharing.lam:
            reduce = torch.mean if self.sharing.reading == "mean" else torch.sum
            pairs = (
                pair for a, b in combinations(networks, 2) for pair in zip(a.parameters(), b.parameters(), strict=True)
            )
            (self.sharing.lam * sum(reduce((a - b).abs()) for a, b in pairs)).backward()
        for network in networks:
            self.optimisers[network].step()
        return losses

    def critic_loss(self, k):
        real = self.real(k)
        with torch.no_grad():
            for parameter in self.critics[k].parameters():
                parameter.clamp_(-self.recipe.clip, self.recipe.clip)
            fake = self.generators[k](self.noise(k), self.labels)
        return -self.critics[k](real, self.labels).mean() + self.critics[k](fake, self.labels).mean()

    def generator_loss(self, k):
        self.critics[k].requires_grad_(False)
        loss = -self.critics[k](self.generators[k](self.noise(k), self.labels), self.labels).mean()
        self.critics[k].requires_grad_(True)
        return loss

    def advance(self):
        for _ in range(self.recipe.critic_steps):
            self.update(self.critics, self.critic_loss)
        self.update(self.generators, self.generator_loss)
