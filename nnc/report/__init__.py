"""What a compilation did, drawn for people: an HTML page, and graphs for Graphviz."""
