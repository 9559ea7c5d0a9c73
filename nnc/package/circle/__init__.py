"""The Circle writer. Rules turn a graph into Circle's operators, and `writer` lays those out as a file."""

from nnc.package.circle.writer import write_circle
