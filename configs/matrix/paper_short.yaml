# @package _global_
# Every line of Figures 1–3, and the GM-GAN, at the paper's sizes. Sized for about 15 minutes of an H100.
# Every model gets the same number of updates, so an ensemble sees ten times the images of a single GAN.
defaults:
  - paper
  - _self_

seeds: [0]
reading: [mean]
train: {epochs: null, steps: 15000}
eval:
  extractor: resnet18  # its weights are on the Hugging Face hub, and Inception's are not
  samples: 10000
  curve_samples: null
  points: 6
  mse: {images: 640, starts: 3, steps: 200}
