"""Tensors in files: arrays and pictures."""
