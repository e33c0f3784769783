# Does more training remove the samples between the classes? Four times the steps, at the settings that `fashion` chose.
extends: fashion
train: {steps: 18000}
variants: [wgan, large_wgan, projection_cgan, equivalent_ensemble]
tune: null
variant:
  wgan: {train: {lr: 2e-3, gamma: 0.5}}
  large_wgan: {train: {lr: 2e-3, gamma: 0.1}}
  projection_cgan: {train: {lr: 1e-3, gamma: 0.5}}
  equivalent_ensemble: {train: {lr: 2e-3, gamma: 0.02}}
seeds: [5800, 5801, 5802]
eval: {points: 6, truncate: []}
claims:
  - projection_cgan beats wgan on between
  - projection_cgan beats large_wgan on between
  - equivalent_ensemble beats projection_cgan on fd
