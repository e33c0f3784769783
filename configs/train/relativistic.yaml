# Huang et al. 2024: the relativistic loss with R1 and R2 penalties.
defaults: [wgan_gp, _self_]

objective: relativistic
gamma: 0.1
betas: [0.0, 0.99]
critic_steps: 1
