"""Instructions for each inference under QEMU, beside XNNPACK on the same convolutions."""
