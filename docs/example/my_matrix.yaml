extends: quick
plugins: [my_model.py]
variants: [wgan, my_gan, my_ensemble]
claims:
  - my_ensemble beats my_gan on fd
  - my_ensemble beats wgan on fd
