"""What both tasks learn with: the training loop, layers, warps, the pen and devices."""
