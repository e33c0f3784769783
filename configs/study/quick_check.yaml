# Tries to overturn `quick`'s findings with 8 latents in place of 32, which was not tuned. That widens the single
# generator and the members, and brings the cWGAN within the parameter budget. Rates are those that the study chose.
extends: quick
train: {steps: 3000}
variants: [wgan, cwgan, equivalent_ensemble]
variant:
  wgan: {latents: 8, train: {lr: 4e-3, gamma: 0.5}}
  cwgan: {latents: 8, train: {lr: 2e-3, gamma: 0.1}}
  equivalent_ensemble: {latents: 8, train: {lr: 2e-3, gamma: 0.5}}
seeds: [6000, 6001, 6002, 6003, 6004]
claims:
  - equivalent_ensemble beats wgan on fd
  - cwgan matches wgan on fd within 10%
  - equivalent_ensemble beats cwgan on fd
