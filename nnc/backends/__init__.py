"""Backends turn the nodes of a graph into kernel calls."""
