# @package _global_
# On classes that are truly apart, how many of one generator's samples lie between them, and what removes those?
defaults:
  - override /data: fashion_mnist
  - override /train: fast
  - _self_

data: {size: 28, classes: [Trouser, Sneaker, Bag]}  # the ten classes together overlap
model: {width: 24, critic_width: 32, latents: 16}
train: {steps: 4500, batch: 42}  # three classes and six clusters both divide it

variants:
  - wgan
  - large_wgan
  - projection_cgan
  - equivalent_ensemble
  - shared_critic_ensemble
  - cluster_cgan
  - cluster_ensemble
  - mgan
variant:
  large_wgan: {builder: wgan, model: {width: 64}}
  # Giving `latents` fits a generator, with its class biases, into the single GAN's parameter count.
  projection_cgan: {latents: "${model.latents}"}
  # These three get no labels, and so are not told that there are three classes.
  cluster_cgan: {members: 6}
  cluster_ensemble: {members: 6, critic: shared}
  mgan: {members: 6}
names: {large_wgan: large single GAN, cluster_ensemble: cluster ensemble}

# Nine settings for each. MGAN spends one of its two keys on its own loss.
tune:
  train.lr: [1e-3, 2e-3, 4e-3]
  train.gamma: [0.02, 0.1, 0.5]
  variant.mgan.train.gamma: [0.1]
  variant.mgan.beta: [0.01, 0.1, 1]
selection_seeds: [5100]
seeds: [5000, 5001, 5002, 5003, 5004]
max_seeds: 8

eval:
  extractor: [resnet18_64px, classifier]
  points: 3
  curve_samples: 1000
  mse: {images: 30}
  truncate: [wgan]
  keep: [0.9, 0.7]

claims:
  # Does a remedy leave fewer samples between the classes?
  - equivalent_ensemble beats wgan on between
  - projection_cgan beats wgan on between
  - projection_cgan beats large_wgan on between
  - projection_cgan beats wgan, truncated by jacobian 0.7 on between
  # Which remedy fits the data best? In the last, only the generator differs.
  - equivalent_ensemble beats wgan on fd
  - equivalent_ensemble beats projection_cgan on fd
  - shared_critic_ensemble beats projection_cgan on fd
  # Without labels
  - cluster_cgan beats wgan on between
  - cluster_ensemble beats cluster_cgan on fd
  - mgan beats cluster_cgan on fd
