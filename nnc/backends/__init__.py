"""Backends turn the nodes of a graph into kernel calls. The modules here are what both of them share."""
