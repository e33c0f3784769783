# @package _global_
# Does an ensemble of generators beat one generator of the same size, on photographs? Small enough for a CPU.
defaults:
  - override /data: cifar10
  - override /train: fast
  - _self_

data: {size: 32}
variants: [wgan, projection_cgan, equivalent_ensemble, shared_critic_ensemble, shared_critic_clusters]
model: {width: 32, latents: 32}
train: {steps: 4500}
# Setting `latents` also fits each generator, with its class biases, into the single GAN's parameter count.
tune: {train.lr: [1e-3, 3e-3], latents: [8, 32]}
selection_seeds: [120]
seeds: [20, 21, 22, 23, 24]
max_seeds: 8
eval: {points: 3, mse: {images: 50}}
claims:
  - shared_critic_ensemble beats projection_cgan on fd  # only the generator differs
  - shared_critic_ensemble beats wgan on fd
  - shared_critic_ensemble beats equivalent_ensemble on fd  # one wide critic against ten narrow ones
  - equivalent_ensemble beats wgan on fd  # the paper's
  - shared_critic_clusters beats wgan on fd  # neither side has labels
