"""Files and tables out of the graph, and files back in."""
