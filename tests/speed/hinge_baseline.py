"""The hinge recipe as it is usually written: plain modules, members in turn, a DataLoader, eager float32."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, StackDataset

from tests import plain
from tests.speed.baseline import Resized, endless


def _as_dcgan(network):
    for layer in network.modules():
        if isinstance(layer, nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02)
    return network


class Generators(nn.Module):
    """One generator, perhaps with a bias for each class on its first layer, or else one for each class."""

    def __init__(self, members, classes, latents, width, size, channels):
        super().__init__()
        made = [_as_dcgan(plain.dcgan_generator(latents, width, size, channels)) for _ in range(members)]
        self.members = nn.ModuleList(made)
        self.bias = nn.Parameter(0.02 * torch.randn(classes, width * size // 8, 4, 4)) if classes else None

    def forward(self, z, y):
        if len(self.members) == 1:
            x = self.members[0][0](z)
            return self.members[0][1:](x if self.bias is None else x + self.bias[y])
        images = torch.cat([member(z[y == k]) for k, member in enumerate(self.members)])
        return images[y.argsort(stable=True).argsort()]


def _follow(means, news, count):
    """A moving average with a short memory at first, as the product's has."""
    decay = min(0.99, (count + 1) / (count + 10))
    for mean, new in zip(means, news, strict=True):
        mean.copy_(mean.lerp(new, 1 - decay) if mean.is_floating_point() else new)


class HingeBaseline:
    def __init__(self, model, gan, cell, train, device):
        """`gan` is the product's model, which gives the generators' width."""
        self.recipe, self.latents, self.device = cell.train, gan.latents, device
        self.classes, self.members = len(train.classes), gan.members
        channels, size, _ = train.shape
        width = gan.generator.rest[-2].weight.shape[1]
        biases = self.classes if model == "projection_cgan" else 0
        self.generator = Generators(gan.members, biases, gan.latents, width, size, channels).to(device)
        self.average = AveragedModel(self.generator, multi_avg_fn=_follow, use_buffers=True).eval()

        self.conditional = model != "wgan"
        critic = plain.dcgan_critic(cell.model.width, size, channels, batch_norm=False)
        self.critic = (plain.ProjectionCritic(critic, self.classes) if self.conditional else critic).to(device)
        for layer in list(self.critic.modules()):
            if isinstance(layer, nn.Conv2d):
                nn.utils.spectral_norm(layer)
        self.for_generator = plain.optimiser(self.generator, self.recipe, self.recipe.lr)
        self.for_critic = plain.optimiser(self.critic, self.recipe, self.recipe.lr)

        images = train.take(slice(None))
        pools = [np.arange(len(train))]
        if gan.members > 1:
            pools = [np.flatnonzero(train.labels == k) for k in range(gan.members)]
        batch = self.recipe.member_batch(gan.members, self.classes)
        sets = [StackDataset(Resized(images[pool], size), train.labels[pool]) for pool in pools]
        self.loaders = [endless(DataLoader(each, batch, shuffle=True, drop_last=True)) for each in sets]

    def score(self, x, y):
        return self.critic(x, y) if self.conditional else self.critic(x)

    def noise(self, y):
        return torch.randn(len(y), self.latents, 1, 1, device=self.device)

    def descend(self, optimiser, loss):
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    def advance(self):
        for _ in range(self.recipe.critic_steps):
            real, y = (torch.cat(parts).to(self.device) for parts in zip(*map(next, self.loaders), strict=True))
            with torch.no_grad():
                fake = self.generator(self.noise(y), y)
            loss = F.relu(1 - self.score(real, y)).mean() + F.relu(1 + self.score(fake, y)).mean()
            self.descend(self.for_critic, loss)
        self.critic.requires_grad_(False)
        self.descend(self.for_generator, -self.score(self.generator(self.noise(y), y), y).mean())
        self.critic.requires_grad_(True)
        self.average.update_parameters(self.generator)

    @torch.no_grad()
    def samples(self, count):
        y = torch.randint(self.classes, (count,), device=self.device)
        images = self.average(self.noise(y), y).movedim(1, -1)
        return ((images + 1) * 127.5).round().to(torch.uint8).cpu().numpy()
