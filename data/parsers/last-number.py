"""The common rule, kept for comparison: the last number in the text, even if it was cut off."""

import re

TO_LAST_DIGIT = re.compile(r".*[0-9]", re.DOTALL)
NUMBER = re.compile(r"(-?)(?=\.?[0-9])([0-9]*(?:,[0-9]{3}(?![0-9]))*)(?:\.([0-9]+))?")


def parse(text: str, finish: str) -> tuple[str | None, str, tuple[int, int] | None]:
    """Return the canonical answer or None, the rule or the reason, and the answer's span."""
    if not (last_digit := TO_LAST_DIGIT.match(text)):
        return None, "no-answer", None
    numbers = list(NUMBER.finditer(text, text.rfind(" ", 0, last_digit.end()) + 1))
    sign, whole, decimals = numbers[-1].groups("")
    digits = f"{whole.replace(',', '').lstrip('0') or '0'}.{decimals.rstrip('0')}".rstrip(".")
    return digits if digits == "0" else sign + digits, "last-number", numbers[-1].span()
