"""The mathematics: row blocks, kernels, the network, the objective and the training loop."""
