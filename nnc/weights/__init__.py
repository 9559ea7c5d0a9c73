"""A library's constants and packed weights: where each lies, and how they are stored."""

from nnc.weights.store import WeightStore
