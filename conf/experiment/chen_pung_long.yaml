# @package _global_
# Chen, Pung and Long, Tables 2 and 3. docs/papers.md lists what the paper leaves open.
defaults:
  - override /data: abalone
  - override /algo: elm
  - override /activation: gaussian
  - override /solver: svd
  - override /init: uniform

data:
  paper_scaling: true
  validation: 0
init:
  scale: 1.0
  max_gamma: 0.5
hidden: 30
ridge: 0.0
output_bias: false
scaling: none
subspace: null
encoding: plain
members: 1
direct: false
screening: false
target_scale: linear
split:
  time: null
dtype: float64
threads: 1
# ELM has no epochs. These are for an algorithm that you put beside it.
epochs: 100
patience: null

hydra:
  sweeper:
    params:
      data: abalone,airplane,boston,census,elevators
      hidden: 30
      seed: range(50)
      solver: svd,gram_schmidt # last, so that the two are timed in turn
