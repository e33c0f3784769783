"""The networks and losses as they are usually written, one member at a time: the reference for the stacked ones."""

import torch
import torch.nn.functional as F
from torch import nn

from bench.models import layers


def dcgan_generator(latents, width, size, channels):
    depth = width * size // 8
    modules = [nn.ConvTranspose2d(latents, depth, 4, bias=False), nn.BatchNorm2d(depth), nn.ReLU(True)]
    while depth > width:
        modules += [nn.ConvTranspose2d(depth, depth // 2, 4, 2, 1, bias=False), nn.BatchNorm2d(depth // 2)]
        modules += [nn.ReLU(True)]
        depth //= 2
    return nn.Sequential(*modules, nn.ConvTranspose2d(width, channels, 4, 2, 1, bias=False), nn.Tanh())


def dcgan_critic(width, size, channels, batch_norm=True):
    bias = not batch_norm
    modules, depth = [nn.Conv2d(channels, width, 4, 2, 1, bias=bias), nn.LeakyReLU(0.2, True)], width
    while depth < width * size // 8:
        modules += [nn.Conv2d(depth, 2 * depth, 4, 2, 1, bias=bias)]
        modules += [nn.BatchNorm2d(2 * depth)] * batch_norm + [nn.LeakyReLU(0.2, True)]
        depth *= 2
    return nn.Sequential(*modules, nn.Conv2d(depth, 1, 4, bias=bias))


class Block(nn.Module):
    def __init__(self, width, batch_norm):
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            self.branch.extend(
                [nn.BatchNorm2d(width)] * batch_norm + [nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)]
            )

    def forward(self, x):
        return x + self.branch(x)


def resnet_generator(latents, width, size, channels):
    assert size == 16
    return nn.Sequential(
        nn.ConvTranspose2d(latents, width, 4, bias=False),
        *(nn.Upsample(scale_factor=2), Block(width, True), nn.Upsample(scale_factor=2), Block(width, True)),
        *(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, channels, 3, padding=1), nn.Tanh()),
    )


def resnet_critic(width, size, channels, batch_norm=True):
    modules = [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)]
    for _ in range(2):
        modules += [nn.AvgPool2d(2), Block(width, False)] + [nn.BatchNorm2d(width)] * batch_norm
    return nn.Sequential(*modules, nn.ReLU(), nn.Conv2d(width, 1, 4))


def mlp_generator(latents, width, size, channels):
    assert size == 1
    hidden = nn.Linear(latents, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, channels), nn.Unflatten(1, (channels, 1, 1)))


def mlp_critic(width, size, channels, batch_norm=True):
    hidden = [nn.Linear(channels, width), nn.LeakyReLU(0.2), nn.Linear(width, width)]
    hidden += [nn.BatchNorm1d(width)] * batch_norm
    return nn.Sequential(nn.Flatten(), *hidden, nn.LeakyReLU(0.2), nn.Linear(width, 1))


NETWORKS = {
    "dcgan": (dcgan_generator, dcgan_critic),
    "resnet": (resnet_generator, resnet_critic),
    "mlp": (mlp_generator, mlp_critic),
}


def pairs(stacked, plain):
    """Corresponding layers that hold weights."""
    ours = [m for m in stacked.modules() if isinstance(m, layers.Weighted | layers.BatchNorm)]
    kinds = nn.Conv2d | nn.ConvTranspose2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d
    return zip(ours, [m for m in plain.modules() if isinstance(m, kinds)], strict=True)


def as_plain(tensor, ours, theirs):
    """One member's weight, or its gradient, in the layout of torch.nn."""
    if tensor.ndim == 4:
        return tensor.permute(0, 3, 1, 2)
    if tensor.ndim == 2 and isinstance(theirs, nn.ConvTranspose2d):
        return tensor.reshape(4, 4, theirs.out_channels, -1).permute(3, 2, 0, 1)
    if tensor.ndim == 2 and isinstance(theirs, nn.Conv2d):
        return tensor.reshape(-1, 4, 4, theirs.in_channels).permute(0, 3, 1, 2)
    return tensor


def tensors(stacked, plain, k, gradients=False):
    """Member k's tensors beside the plain network's."""
    for ours, theirs in pairs(stacked, plain):
        for name in ("weight", "bias") if gradients else ("weight", "bias", "running_mean", "running_var"):
            a, b = getattr(ours, name, None), getattr(theirs, name, None)
            assert (a is None) == (b is None)
            if a is not None:
                a, b = (a.grad, b.grad) if gradients else (a, b)
                yield as_plain(a[k], ours, theirs), b


class ProjectionCritic(nn.Module):
    """Miyato and Koyama's: a linear score of the features, plus their inner product with the class's embedding."""

    def __init__(self, critic, classes):
        super().__init__()
        self.body, self.last = critic[:-1], critic[-1]
        self.embeddings = nn.Conv2d(self.last.in_channels, classes, 4, bias=False)

    def forward(self, x, y):
        features = self.body(x)
        return self.last(features).flatten() + self.embeddings(features).flatten(1)[range(len(y)), y]


@torch.no_grad()
def copied(stacked, plain, k):
    """The plain network, with member k's weights."""
    for ours, theirs in tensors(stacked, plain, k):
        theirs.copy_(ours)
    for ours, theirs in list(pairs(stacked, plain)):
        if getattr(ours, "u", None) is not None:
            nn.utils.spectral_norm(theirs)
            theirs.weight_u.copy_(ours.u[k, :, 0])
    return plain


def generators(gan, setup, width):
    channels, _, size = setup.shape
    make = NETWORKS[setup.backbone][0]
    return [copied(gan.generator, make(gan.latents, width, size, channels), k) for k in range(gan.members)]


def critics(gan, setup, width):
    channels, _, size = setup.shape
    made = [
        NETWORKS[setup.backbone][1](width, size, channels, setup.critic_norm == "batch") for _ in range(gan.critics)
    ]
    made = [ProjectionCritic(made[0], gan.members)] if gan.shared_critic else made
    return [copied(gan.critic, critic, k) for k, critic in enumerate(made)]


def members(gan, setup, width, critic_width=None):
    """A plain generator and critic for each member, with its weights."""
    return list(zip(generators(gan, setup, width), critics(gan, setup, critic_width or width), strict=True))


def optimiser(network, recipe, lr):
    if recipe.optimiser == "rmsprop":
        return torch.optim.RMSprop(network.parameters(), lr)
    return torch.optim.Adam(network.parameters(), lr, recipe.betas)


def input_gradient(critic, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(critic(x).sum(), x, create_graph=True)[0].flatten(1)


def critic_loss(name, critic, real, fake, along, gamma, mean=torch.mean):
    if name == "hinge_sn":  # one pass, so one power iteration
        on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
        return mean(F.relu(1 - on_real)) + mean(F.relu(1 + on_fake))
    on_real, on_fake = critic(real), critic(fake)
    if name == "relativistic":
        r1, r2 = (mean(input_gradient(critic, x).square().sum(1)) for x in (real, fake))
        return -mean(F.logsigmoid(on_real - on_fake)) + gamma / 2 * (r1 + r2)
    loss = mean(on_fake) - mean(on_real)
    if name == "wgan_gp":
        between = along * real + (1 - along) * fake
        loss = loss + gamma * mean((input_gradient(critic, between).norm(dim=1) - 1).square())
    return loss


def generator_loss(name, critic, real, fake):
    return -F.logsigmoid(critic(fake) - critic(real)).mean() if name == "relativistic" else -critic(fake).mean()
