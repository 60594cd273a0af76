"""The learning loop: drift, training sets, the gate and the roll-out."""
