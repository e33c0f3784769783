# Miyato et al. 2018: the hinge loss under spectral normalisation.
defaults: [wgan_gp, _self_]

objective: hinge
gamma: 0.0
critic_norm: spectral
critic_steps: 2
