"""One program per peer, each run in an environment of its own."""
