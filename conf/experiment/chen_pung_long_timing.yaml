# @package _global_
# Chen, Pung and Long, Figure 1.
defaults:
  - chen_pung_long
  - override /data: airplane

hydra:
  sweeper:
    params:
      data: airplane
      hidden: range(5,85,5)
