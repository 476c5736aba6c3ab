# @package _global_
# MNIST in 14 KB of a Cortex-M0's flash. docs/microcontrollers.md has the figures, and the export.
defaults:
  - override /data: mnist
  - override /algo: adam

data:
  validation: 0
image_side: 14
patch: 6
bits: 4
hidden: 495
epochs: 80
algo:
  distort: 1.0
