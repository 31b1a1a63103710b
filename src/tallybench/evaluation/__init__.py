"""Where gold meets decisions: cost, accuracy and verdicts."""
