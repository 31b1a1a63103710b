"""The one door to a model: seeds, content addresses and the call cache."""
