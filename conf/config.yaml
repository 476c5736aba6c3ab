# The keys and their defaults are generated from the dataclasses and the installed plugins: see `slfn --help`.
#
# A preset, experiment/NAME.yaml, lies over them. Whatever the command line sets wins over the preset.
#
#   # @package _global_
#   defaults:
#     - override /init: uniform
#   epochs: 100
#   per_algo:                    # wins over the lines above, in the jobs of that algorithm only
#     a_usa: {algo.step: 0.001, epochs: 50}
#     wa_usa: {algo.step: 0.0005, init.scale: 0.1}
#   hydra:
#     sweeper:
#       params:                  # the sweep
#         algo: elm,a_usa,wa_usa
#         seed: range(10)
defaults:
  - generated
  - _self_
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
