# Gulrajani et al. 2017.
defaults: [wgan, _self_]

objective: wgan_gp
gamma: 10.0
clip: null
critic_norm: none
optimiser: adam
lr: 1e-3
betas: [0.0, 0.9]
average: 0.99
burst_first: 0
burst_every: null
