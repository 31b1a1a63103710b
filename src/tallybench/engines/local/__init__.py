"""The built-in engine: stock transformers models under our own scheduler and attention."""
