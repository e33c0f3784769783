# The theorem on 2-D points, where the distance from the data is known exactly. Each model is tuned on nine settings.
extends: toy
variants: [wgan, cwgan, equivalent_ensemble]
tune: {train.lr: [1e-3, 2e-3, 4e-3], train.gamma: [0.02, 0.1, 0.5]}
selection_seeds: [5700]
seeds: [5600, 5601, 5602, 5603, 5604]
max_seeds: 8
eval: {samples: 5000}  # few points fall off the support
claims:
  - equivalent_ensemble beats wgan on off_support
  - cwgan beats wgan on off_support
  - wgan, truncated by jacobian 0.9 beats wgan on off_support
