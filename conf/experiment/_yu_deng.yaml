# @package _global_
# What the presets for Yu and Deng share. docs/papers.md lists what the paper leaves open.
defaults:
  - override /algo: wa_usa
  - override /activation: sigmoid
  - override /solver: cholesky
  - override /init: uniform

ridge: 0.01
subspace: null
encoding: plain
members: 1
direct: false
screening: false
target_scale: linear
split:
  time: null
dtype: float32
# Every epoch runs, and the validation rows choose the point to keep.
patience: ${epochs}
per_algo:
  ei_elm: {algo.candidates: 50, algo.group: 16}
  usua: {algo.step: 0.001, algo.min_step: 1.0e-6}
  usa: {algo.step: 0.001, algo.min_step: 1.0e-6}
  a_usa: {algo.step: 0.001}
  wa_usa: {algo.step: 0.0005, algo.alpha: 1.0, algo.alpha_growth: 0.2}
