"""From any reported number back to the parser and the raw text behind it."""
