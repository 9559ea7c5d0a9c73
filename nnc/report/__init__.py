"""What a compilation did, drawn for people: an HTML page, and graphs for Graphviz."""

from nnc.report.history import History
from nnc.report.page import render_page
from nnc.report.times import read_times
