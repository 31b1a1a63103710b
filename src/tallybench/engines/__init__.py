"""Adapters that turn a request into a completion, one per backend."""
