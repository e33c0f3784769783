# Tries to overturn `toy`'s finding with another loss, which was not tuned, and a rate that decays.
extends: toy
train: {use: wgan_gp, gamma: 0.1, betas: [0.5, 0.9], average: null, steps: 2500, decay_steps: budget}
variants: [wgan, equivalent_ensemble]
seeds: [6100, 6101, 6102, 6103, 6104]
eval: {samples: 5000, truncate: []}
claims:
  - equivalent_ensemble beats wgan on off_support
