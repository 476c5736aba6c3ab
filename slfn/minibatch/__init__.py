"""Mini-batch training with Adam: the steppers that `slfn.toolkit` exports, and their kernels."""
