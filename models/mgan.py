"""The losses that make several generators divide the data among them (Hoang et al. 2018).

A linear head on the critic's last features learns which member made a sample. With H its cross-entropy, the critic
minimises the recipe's loss + H, and the generators the recipe's loss + beta · H. Members count equally, so components
of unequal size cannot each have one member.

In Hoang et al.'s code (qhoangdl/MGAN) the generators share all but their first layer, the loss is the first GAN's, and
beta is 0.01 on CIFAR-10. That of Khayatkhoei et al. 2018 (mahyarkoy/dmgan_release) has the same term with separate
generators, WGAN-GP, learned shares, beta = 1, and a head of two layers that does not train the critic's features.

The default beta of 0.1 gave a lower Fréchet distance than 0.01 and 1 on digits, over two seeds. So did 0.
"""

from torch import Tensor

from .update import Step, Update, cross_entropy


class TellMembersApart(Update):
    """The critic's second output learns which member made a sample, and each member is rewarded if it can tell."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        if not 0 <= beta < float("inf"):
            raise ValueError(f"beta must be a finite number, zero or more, not {beta}")
        self.beta = beta

    def critic_loss(self, step: Step, real: Tensor, fake: Tensor) -> Tensor:
        loss, _, (_, logits) = step.critic_objective(real, fake)
        return loss + cross_entropy(logits, step.y)

    def generator_loss(self, step: Step, real: Tensor, fake: Tensor) -> Tensor:
        loss, (_, logits) = step.generator_objective(real, fake)
        return loss + self.beta * cross_entropy(logits, step.y)
