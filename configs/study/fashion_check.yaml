# Tries to overturn two of `fashion`'s findings, each by a choice that was not tuned. Rates are those that it chose.
extends: fashion
variants: [wide_critic_wgan, cluster_cgan, cluster_ensemble, mgan]
tune: null
variant:
  # A stronger critic might drive out the samples between the classes.
  wide_critic_wgan: {builder: wgan, model: {critic_width: 64}, train: {gamma: 0.5}}
  # Fewer members are wider, and three is the true number of classes.
  cluster_cgan: {members: 3}
  cluster_ensemble: {members: 3}
  mgan: {members: 3, beta: 1}
train: {lr: 2e-3, gamma: 0.1}
names: {wide_critic_wgan: single GAN with a wide critic}
seeds: [5900, 5901, 5902, 5903]
eval: {truncate: []}
claims:
  - cluster_cgan beats wide_critic_wgan on between
  - cluster_ensemble beats cluster_cgan on fd
  - mgan beats cluster_cgan on fd
