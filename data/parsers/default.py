"""Read the final answer of a solution as a careful person would.

An explicit marker wins; without one, the answer is the result that the closing sentence states.
All work is done on a lower-cased copy of the same length, so that spans fit the original text.
"""

import re
from fractions import Fraction
from typing import NamedTuple

Span = tuple[int, int]
Result = tuple[str | None, str, Span | None]

# --- Numbers -------------------------------------------------------------------------------------

MAX_LITERAL = 100  # characters; longer numbers are degenerate output, and slow to convert
_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORDS = {w: n for n, w in enumerate(_ONES.split())}
WORDS |= {w: 10 * n for n, w in enumerate(_TENS.split(), 2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
GLYPHS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅕": "1/5", "⅛": "1/8"}

_SMALL = "|".join([_TENS.replace(" ", "|"), *reversed(_ONES.split())])
_SCALE = "|".join(SCALES)
_SEPARATOR = r"(?:,|\{,\}|,?\\{1,2}[,!;: ] ?|\\thinspace ?|[\u2009\u202f\xa0'_])"
_PLAIN = (
    rf"(?:\d{{1,3}}(?:(?:,\d\d){{0,3}}(?:{_SEPARATOR}\d{{3}})+|(?: \d{{3}})+)(?!\d)|\d++|(?=\.\d))"
    r"(?:\.\d++)?"
)
_TERM = rf"\{{ ?(?:\\?\$)?-?{_PLAIN} ?\}}"
NUMBER = re.compile(
    rf"""(?:(?=[\d.\\{"".join(GLYPHS)}])(?:
        (?P<clock>\d\d?:\d\d(?!\d))
      | (?P<repeating>\d++\.\d*+\\(?:overline|bar)\{{\d++\}})
      | (?:(?P<whole>\d++)(?:\ and\ |\ |\\[,\ ])?(?=\\[dtc]?frac|\d/\d|[{"".join(GLYPHS)}]))?
        (?: \\[dtc]?frac\ ?(?P<top>(?-x:{_TERM})|\d)\ ?(?P<bottom>(?-x:{_TERM})|\d)
          | (?P<glyph>[{"".join(GLYPHS)}])
          | (?<![.\w](?=\.))(?P<plain>(?-x:{_PLAIN}))
            (?: /(?P<over>(?-x:{_PLAIN})) | e(?P<power>[-+]?\d++)
              | \ ?(?:\\times|\\cdot|[x×*])\ ?10\^[{{(]?(?P<tens>-?\d++)[}})]? )? ))
      (?P<scale>(?:[$*\ ~]{{0,3}}(?:\\,|\\\ )?(?:\\text\{{\ ?)?(?:{_SCALE})\b){{1,2}})?
    | \b(?=[zotfsena])(?P<words>(?:{_SMALL}|a(?=\ (?:{_SCALE})))\b
        (?:(?:[-\ ]|(?<=red|and|ion)(?:\ and|,)\ |\ point\ )(?:{_SMALL}|{_SCALE})\b){{0,20}}
        (?:\ and\ a\ half|\ half|-(?:{"|".join(PARTS)})s?|\ (?:third|fifth)s?)?\b))""",
    re.ASCII | re.VERBOSE,
)
# A minus is a sign only where it touches the number and does not join it to what came before.
SIGN = re.compile(
    r"(?:(?<![\w)%}\-])(?<![\d)%] )-|(?<=[{=])- |(?<== )- |\bnegative |(?<=is )minus )"
    r"(?:\\?[$€£¥₹]|\\,){0,2}\Z"
)
# Digits that count nothing: exponents, subscripts, "co2", "step 3", ordinals.
LABEL_BEFORE = re.compile(
    r"(?:[a-z}](?:\^[{(]?-?|_\{?)|[a-z](?<!\bx)(?<!\dx)(?<!rs|is|\\n)(?<!usd|eur|mes|dot|div|rox)"
    r"|\b(?:step|answer|question|part|option|case|equation) #?(?=\d+[.:)]))\Z"
)
LABEL = re.compile(r"\b(?:step|sub-?question|question) #?\Z")
ORDINAL = re.compile(r"(?:st|nd|rd|th)\b")


def _decimal(literal: str) -> Fraction:
    digits = literal if literal.isdigit() else re.sub(r"[^-0-9.]", "", literal)
    return Fraction(digits) if "." in digits else Fraction(int(digits))


def _spelled(phrase: str) -> Fraction:
    phrase, _, decimals = phrase.partition(" point ")
    total, group, place = Fraction(0), Fraction(0), Fraction(1)
    for word in re.findall("[a-z]+", phrase.replace("and a half", "plushalf")):
        if word in WORDS:
            group += WORDS[word]
        elif word == "hundred":
            group = (group or 1) * Fraction(100)
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], Fraction(0)
        elif word == "plushalf":
            group += Fraction(1, 2)
        else:
            group /= PARTS.get(word.removesuffix("s"), 1)
    total += group
    for word in re.findall("[a-z]+", decimals):
        place /= 10
        total = total * SCALES[word] if word in SCALES else total + WORDS.get(word, 0) * place
    return total


def _value(number: re.Match[str]) -> Fraction | None:
    """The exact, unsigned value of a NUMBER match, or None where it has none."""
    if len(number[0]) > MAX_LITERAL:
        return None
    if number["words"]:
        return _spelled(number["words"])
    if number["clock"]:
        hours, minutes = number["clock"].split(":")
        return Fraction(hours) if minutes == "00" else None
    if number["repeating"]:
        head, cycle = number["repeating"].split("\\")
        period = re.sub(r"\D", "", cycle)
        shift = 10 ** len(head.partition(".")[2])
        return Fraction(head) + Fraction(int(period), shift * int("9" * len(period)))
    glyph = number["glyph"]
    value = Fraction(GLYPHS[glyph]) if glyph else _decimal(number["top"] or number["plain"])
    if divisor := number["bottom"] or number["over"]:
        if not _decimal(divisor):
            return None
        value /= _decimal(divisor)
    if exponent := number["power"] or number["tens"]:
        if abs(int(exponent)) > MAX_LITERAL:
            return None
        value *= Fraction(10) ** int(exponent)
    if number["whole"]:
        value += int(number["whole"])
    for word in re.findall(_SCALE, number["scale"]) if number["scale"] else ():
        value *= SCALES[word]
    return value


def _canonical(value: Fraction) -> str:
    places = value.denominator.bit_length()  # enough for any decimal that ends
    digits, remainder = divmod(abs(value.numerator) * 10**places, value.denominator)
    if remainder or value.denominator == 1:
        return str(value)
    text = str(digits).zfill(places + 1)
    return f"{'-' * (value < 0)}{text[:-places]}.{text[-places:].rstrip('0')}"


# --- Statements: the quantities in one sentence, and which of them is its result -----------------

DECORATION = re.compile(
    r"\\(?:text\w*|math\w+|mbox|boxed|fbox|left|right|displaystyle|q?quad|large)\b|\\+[][(),;:! ]"
    r"|\*\*|</?\w{1,12}>|\\(?=[$%])|[$€£¥₹{}_`~&\"\xa0]"
)
_OPERATOR = r"(?:[-+*/×÷·^x]|\\times|\\cdot|\\div)"
# What stands between two operands: a bare operator, or units and then a spaced one.
ARITHMETIC = re.compile(
    rf"[ %)\]]*{_OPERATOR}[ (\[]*\Z|[^,;:=]{{0,40}} {_OPERATOR} [ (\[]*\Z"
    r"|(?:%| [a-z]+)? (?:plus|minus|times|(?:divided|multiplied) by) \Z|\(\Z"
)
EQUALS = re.compile(r"(?:[=≈]|\\approx|\bequals?(?: to)?) *\Z")
YIELDS = re.compile(r"[ )]*(?:[a-z]+ ?)?(?:,? ?which |, )?(?:is|gives(?: us)?|makes|or) \Z")
ALGEBRA = re.compile(r"[xyn]\b|\s*(?:\\pi|π|\\sqrt|√|\^\{?[-\d]|[²³])|\.\d")
RADICAL = re.compile(r"(?:\\sqrt|√|\b[xyn] ?[-+*/])[ (]*\Z")
SENTENCE_END = re.compile(r"\n|[.!?。](?<!\bmr\.)(?<!\bmrs\.)(?<!\b[md][sr]\.)[*\"')]*(?:\s|\Z)")
_HEDGE = r"(?:(?:about|approximately|roughly|around|exactly|only|just|still|now|indeed|also) )?"
STATED = re.compile(
    r"(?:\b(?:is|are|was|were|be|been|(?:total|sum|profit|average|maximum|minimum) of"
    rf"|(?:comes?|came|amounts?|up|down|rounds?|rounded) (?:out )?to|leaving|leaves)|:) {_HEDGE}\Z"
)
HAS = re.compile(r"\b(?:ha[sd]|have|needs?|takes?|gets?|buys?|makes?|costs?|pays?) \Z")
CONDITION = re.compile(
    r"\b(?:in|after|over|within|during|across|among|between|per|every|each|all|the|these|those|his"
    r"|their|its|of|from|than|on|at|an?|for|with|into|first|last|next|past|remaining|other) \Z"
)
DENIED = re.compile(r"(?:\bnot|n't|\binstead of|\brather than|\\neq?|≠) \Z")
SUBORDINATE = re.compile(r"\b(?:if|since|because|when|after|given|assuming|although|while|as)\b")
MAIN_CLAUSE = re.compile(r", |\b(?:then|so)\b")


class Quantity(NamedTuple):
    """A number, or a whole calculation standing for its result."""

    value: Fraction | None
    span: Span
    start: int  # of the calculation
    before: str  # the words since the previous quantity, without markup
    computed: bool = False
    spelled: bool = False


def _words(markup: str) -> str:
    return re.sub(r"\s+", " ", DECORATION.sub(" ", markup))


def _numbers(text: str, start: int, end: int) -> list[Quantity]:
    found, previous = [], start
    for match in NUMBER.finditer(text, start, end):
        left, right = match.span()
        near = max(left - 14, 0)
        if LABEL_BEFORE.search(text, near, left + 0) or LABEL.search(text, near, left):
            continue
        if ORDINAL.match(text, right):
            continue
        value = _value(match)
        if sign := SIGN.search(text, max(near, previous), left):
            left, value = sign.start(), value and -value
        elif text.endswith("$", 0, left) and text.startswith("k", right):
            right, value = right + 1, value and value * 1000
        before = _words(text[max(previous, left - 200) : left])
        if ALGEBRA.match(text, right) or RADICAL.search(before[-12:]):
            value = None
        found.append(Quantity(value, (left, right), left, before, False, bool(match["words"])))
        previous = right
    return found


def _quantities(text: str, start: int, end: int) -> list[Quantity]:
    """Fold each calculation into its result. We never do the arithmetic for the model."""
    found: list[Quantity] = []
    last_equals = text.rfind("=", start, end)
    side: Quantity | None = None  # the last side of the current equation that is one number
    pending = False  # inside an expression that has no result yet
    for number in _numbers(text, start, end):
        gap = number.before[-60:]
        equals = bool(EQUALS.search(gap))
        share = gap in ("% of ", " of ") and number.start < last_equals
        if found and not equals and (share or ARITHMETIC.match(number.before)):
            if not pending and found[-1].computed:
                found[-1] = side or found[-1]._replace(value=None)
            elif not pending:
                found[-1] = found[-1]._replace(value=None)
            pending = True
        elif found and (equals and (pending or len(gap) < 16) or pending and YIELDS.match(gap)):
            head = found[-1]
            side = head if head.value is not None else None
            found[-1] = number._replace(start=head.start, before=head.before, computed=True)
            pending = False
        else:
            found.append(number._replace(computed=equals))
            side, pending = None, False
    return found


def _last_computed(text: str, start: int, end: int) -> Fraction | None:
    at = text.rfind("=", max(start, end - 400), end)
    numbers = _numbers(text, at + 1, min(end, at + 40)) if at >= 0 else []
    return numbers[0].value if numbers else None


def _result(text: str, found: list[Quantity], worked_out: Fraction | None) -> Quantity | None:
    """The quantity that a sentence asserts, as against the conditions that it restates."""
    best, best_score, aside, subordinate = None, -6.0, False, False
    for place, quantity in enumerate(found):
        before, (left, right) = quantity.before, quantity.span
        if "(" in before or ")" in before:
            aside = before.rfind("(") > before.rfind(")")
        clauses = MAIN_CLAUSE.split(before)
        subordinate = bool(SUBORDINATE.search(clauses[-1])) or (subordinate and len(clauses) == 1)
        tail = before[-32:]
        stated, echoed = bool(STATED.search(tail)), quantity.value == worked_out
        if DENIED.search(tail) or quantity.spelled and not (stated or echoed or HAS.search(tail)):
            continue
        bold = "**" in text[max(left - 5, 0) : left] or text.startswith("**", right)
        score = 4.0 * bold + 3 * (echoed and worked_out is not None) - 2 * quantity.spelled
        score -= 4 * (aside and not quantity.computed) + 2 * subordinate
        score -= 2 * (quantity.value is None) + 2 * text.startswith("-", right)
        if quantity.computed:
            score += 4.5 + place / len(found)  # the last calculation builds on the others
        elif stated:
            score += 1.5 + place / len(found) / 4
        elif CONDITION.search(tail):
            score -= 2
        if score > best_score:
            best, best_score = quantity, score
    return best


def _report(quantity: Quantity, rule: str) -> Result:
    if quantity.value is None:
        return None, "not-a-number", None
    return _canonical(quantity.value), rule, quantity.span


# --- The closing sentence ------------------------------------------------------------------------

REFUSAL = re.compile(
    r"(?:can ?not|can't|unable to|impossible to|not possible to|no way to) (?:be )?(?:\w+ly )?"
    r"(?:determin|answer|solv|calculat|comput|help|assist|provide an?\b|know|tell|say|find|work)"
    r"|(?:not|n't)(?: \w+)? (?:enough|sufficient) (?:info|data|detail)|insufficient (?:info|data)"
    r"|(?:more|additional|missing) information|i do(?: not|n't) know|i'm not sure|no solution"
    r"|please (?:provide|clarify|specify)|undetermined|unanswerable|unsolvable|indeterminate"
    r"|information is missing|(?:not|n't|never) (?:say|tell|told|state|specif|mention)\w* (?:us )?how"
)
AFTERWORD = re.compile(
    r"[\s*#(>-]*(?:(?:to|let's|let me|let us|we can|as a|quick) )?(?:double[- ]?)?"
    r"(?:check|verif|confirm|note\b|explanation|let me know|hope|i hope|this (?:checks|matches))"
)
CONCLUSION = re.compile(r"[\s*]*(?:therefore|thus|hence|so|in total|in conclusion|altogether)\b")
LIST_NUMBER = re.compile(r"[\s#*]*\d{1,2}[.)]\**\s+(?=\S)")
HAS_NUMBER = re.compile(r"\d")


def _sentences(text: str, start: int, end: int) -> list[Span]:
    ends = [match.end() for match in SENTENCE_END.finditer(text, start, end)]
    return [(a, b) for a, b in zip([start, *ends], [*ends, end], strict=True) if a < b]


def _closing(text: str, start: int, end: int, cut: bool) -> Result:
    sentences = _sentences(text, start, end)
    # A check or a note after the conclusion works with other numbers.
    for i in range(len(sentences) - 1, 0, -1):
        if AFTERWORD.match(text, *sentences[i]) and HAS_NUMBER.search(text, start, sentences[i][0]):
            if not RETRACTION.search(text, sentences[i][0], end) and not any(
                CONCLUSION.match(text, *later) for later in sentences[i:]
            ):
                cut = cut and not any(CONCLUSION.match(text, *s) for s in sentences[:i][-2:])
                del sentences[i:]
            break
    if cut:
        return None, "truncated", None
    for left, right in reversed(sentences):
        if item := LIST_NUMBER.match(text, left, end):
            left = min(item.end(), right)
        found = [] if "?" in text[right - 2 : right] else _quantities(text, left, right)
        worked_out = _last_computed(text, start, left) if found else None
        if len(found) == 1 and not found[0].before.strip() and right - found[0].span[1] < 3:
            found[0] = found[0]._replace(spelled=False)
        if best := _result(text, found, worked_out):
            firm = best.computed or worked_out is not None or CONCLUSION.match(text, left)
            if REFUSAL.search(text, best.span[0] if firm else start, sentences[-1][1]):
                break
            return _report(best, "closing-equation" if best.computed else "closing-sentence")
    return None, "refusal" if REFUSAL.search(text, start, end) else "no-answer", None


# --- Explicit markers ----------------------------------------------------------------------------

MARKER = re.compile(
    r"\\(?:boxed|fbox) ?\{?|####+|\na:(?=[^\n]*\s*\Z)"
    r"|(?:answer|final result|correct (?:result|total))(?:[ *_}]*(?:[:=：]|\n|- )"
    r"|(?: (?:to|for) [^\n.:=\d]{1,60}?)?\** (?:is|(?:would|will|should|must) be)\b)|答案[是为：:]"
)
NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|suppose|each|every|per|wrong|incorrect|previous|earlier|thought|example)"
    r"(?: (?:the|that the|a|correct|final|right))* \Z"
)
PADDING = re.compile(r"(?:[\s:*_>#`]|\\[][(]|\$\$|\.\.\.)*")
FILLER = re.compile(
    r"(?:[ :,=≈*(\['<]|\\approx|\b(?:[a-z] ?=|about|approximately|roughly|around|exactly|actually"
    r"|therefore|thus|then|just|simply|still|indeed|also|again|now|clearly|equal to|usd|rs\.?))*"
)
RETRACTION = re.compile(
    r"\b(?:oops|correction|i (?:forgot|missed|left out|misread|overlooked|miscalc|made an? [me])"
    r"|my (?:mistake|error|bad)|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|corr))"
    r"|(?:wait|hmm+|actually)[,.!]* (?:no\b|that (?:counts|ignores|misses|forgets)|it should)"
    r"|scratch that|(?:can't|cannot) be right)|(?:\n|[.!] )(?:no|actually),"
)
OPERATOR_AHEAD = re.compile(rf"[^\n=]{{0,20}}(?:{_OPERATOR}|=|\bor)[ $\\(]*\Z")


def _group_end(text: str, start: int, end: int) -> int:
    """Where the brace that opened just before `start` closes, or -1."""
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start, end):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return -1


def _finished(text: str, quantity: Quantity, end: int) -> bool:
    """Whether a text that stops at `end` shows that nothing was to be added to the number."""
    tail = text[quantity.span[1] : end]
    word = tail.strip(" -")
    grows = any(longer.startswith(word) for longer in (*SCALES, *WORDS, "and", "point", "or"))
    return not (grows or re.fullmatch(r"[,{}\\! ]*\d*", tail) or OPERATOR_AHEAD.match(tail))


def _pick(text: str, start: int, end: int, prose: bool) -> Quantity | None:
    """The quantity that opens a marker's text or, if `prose` is allowed, the one it asserts."""
    found = _quantities(text, start, end)
    if found and FILLER.fullmatch(found[0].before):
        first = found[0]
        if len(found) > 1 and found[1].before.strip(" ,%") in ("or", "to", "and"):
            other = found[1].value
            if not (other and first.value) or abs(other / first.value - 1) > 0.01:
                return first._replace(value=None)
        later = [q for q in found[1:] if q.computed and "(" not in q.before]
        return later[-1] if later and (first.computed or first.value is None) else first
    if found and (prose or re.match(r" ?(?:that|either) ", found[0].before)):
        return _result(text, found, _last_computed(text, 0, start))
    return None


def _marker(text: str, marker: re.Match[str], limit: int, end: int, cut: bool) -> Result | None:
    """Read one marker, up to the next at `limit`. None means that it marks no answer after all."""
    name, start = marker[0], marker.end()
    if name[0] == "\\" and name[-1] == "{":
        close = _group_end(text, start, limit)
        if close < 0 and cut:
            return None
        boxed = _pick(text, start, close if close >= 0 else limit, prose=True)
        return boxed and _report(boxed, "boxed")
    if NOT_ASSERTED.search(text, max(marker.start() - 30, 0), marker.start()):
        return None
    rule = {"#": "hash-marker", "\\": "boxed"}.get(name[0], "answer-label")
    rule = "answer-phrase" if name.endswith((" is", " be")) else rule
    start = min((PADDING.match(text, start) or marker).end(), limit)
    if LIST_NUMBER.match(text, start, limit) and re.compile(r"\S+ +[a-z*]").match(text, start):
        if rule == "hash-marker" and text[marker.start() - 1 : marker.start()] in "\n":
            return None  # a numbered Markdown heading
        if "\n" in text[marker.start() : start]:
            return None  # the first item of a list
    stop = SENTENCE_END.search(text, start, limit)
    right = stop.end() if stop else limit
    if "?" in text[right - 2 : right]:
        return None
    quantity = _pick(text, start, right, prose=rule == "answer-label" or ":" in text[marker.end() :start])
    if quantity is None:
        return None
    bare = not quantity.computed and quantity.value is not None and FILLER.fullmatch(quantity.before)
    if cut and right == end and not (stop and "=" not in text[right:end] and (bare or quantity.computed or True)):
        if not bare or not _finished(text, quantity, end):
            return None
    if not bare and rule != "answer-phrase" and "final" not in text[max(marker.start() - 6, 0) : start]:
        # "Answer:" may open the whole solution, whose first number is only a step.
        rest = text[right:limit]
        if (cut or HAS_NUMBER.search(rest)) and not AFTERWORD.match(rest):
            return None
    return _report(quantity, rule)


def _marked(text: str, start: int, end: int, cut: bool) -> Result | None:
    """The last marked answer, unless the model took it back."""
    limit = end
    for marker in reversed(list(MARKER.finditer(text, start, end))):
        if result := _marker(text, marker, limit, end, cut):
            if not (retraction := RETRACTION.search(text, marker.end(), end)):
                return result
            answer, reason, span = _closing(text, retraction.end(), end, cut)
            if answer is None:
                return None, "truncated" if cut else "retracted", None
            return answer, "correction", span
        limit = marker.start()
    return None


JSON_FIELD = re.compile(
    r"""["'](?:final[_ ]?)?answer["']\s*:\s*"""
    r"""(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|((?:[^\n,}"']|,(?=\d))*)(?=[\n}]|,\D))"""
)
ANSWER_TAG = re.compile(r"<(?:final_)?answer>")


def _field(text: str, start: int, end: int, rule: str) -> Result | None:
    """Read a field that is meant to hold just the answer, but may hold anything."""
    result = _marked(text, start, end, False)
    if result is None and len(_sentences(text, start, end)) == 1:
        quantity = _pick(text, start, end, prose=True)
        result = quantity and _report(quantity, rule)
    answer, reason, span = result or _closing(text, start, end, False)
    if answer is None:
        return None if reason == "no-answer" else (None, reason, None)
    return answer, rule, span


def _read(text: str, start: int, end: int, cut: bool) -> Result:
    if tags := list(ANSWER_TAG.finditer(text, start, end)):
        close = text.find("</", tags[-1].end(), end)
        if close >= 0 or not cut:
            left, right = tags[-1].end(), close if close >= 0 else end
            inside = text[left:right]
            left, right = right - len(inside.lstrip()), left + len(inside.rstrip())
            if result := _field(text, left, right, "answer-tag"):
                return result
    if ('answer"' in text or "answer'" in text) and (
        fields := list(JSON_FIELD.finditer(text, start, end))
    ):
        left, right = fields[-1].span(fields[-1].lastindex or 0)
        return _field(text, left, right, "json") or (None, "no-answer", None)
    return _marked(text, start, end, cut) or _closing(text, start, end, cut)


# --- Which part of the text is the reply ---------------------------------------------------------

# One character for one. "İ" is the only letter that lower() would lengthen.
LOOKALIKES = str.maketrans("０１２３４５６７８９．−–－﹣‐‑’⁄İ", "0123456789.------'/i")
NOISE = re.compile(r"<<[^<>\n]*>>|\\u[0-9a-f]{4}")  # calculator notes and JSON escapes
END_OF_TURN = re.compile(r"<\|(?:endoftext|im_end|eot_id|end|end_of_text)\|>|</s>|<end_of_turn>")
THINKING = re.compile(r"<(/?)think(?:ing)?>")
SUB_QUESTION = re.compile(r"\n[ *#]*(?:sub-?question ?\d*|question \d+\.\d+)\**:")
NEW_QUESTION = re.compile(
    r"\n[ *#\[]*(?:(?:new|next|another) )?"
    r"(?:q|question|problem|exercise|example|user|human|instruction)(?: ?#?\d+)?\**(?:[:\]]|\n)"
    r"|<\|im_start\|>|\. (?:q|question):"
)


def parse(text: str, finish: str) -> tuple[str | None, str, tuple[int, int] | None]:
    """Return the canonical answer or None, the rule or the reason, and the answer's span."""
    text = (text if text.isascii() else text.translate(LOOKALIKES)).lower()
    if "<<" in text or "\\u" in text:
        text = NOISE.sub(lambda m: ("-" * (m[0] == "\\u2212")).rjust(len(m[0])), text)
    start, end, cut = 0, len(text), finish == "length"
    if turn := END_OF_TURN.search(text):
        end, cut = turn.start(), False
    for tag in THINKING.finditer(text, 0, end):
        start = tag.end() if tag[1] else -1
    if start < 0:
        return None, "unclosed-thinking", None
    if not text[start:end].strip():
        return None, "empty", None
    for question in NEW_QUESTION.finditer(text, start, end):
        result = _read(text, _last_part(text, start, question.start()), question.start() + 1, False)
        if result[0] is not None and (
            result[1] != "closing-sentence"
            or "=" in text[start : question.start()]
        ):
            return result
        start = question.start() + 1
    return _read(text, _last_part(text, start, end), end, cut)


def _last_part(text: str, start: int, end: int) -> int:
    """In a chain of sub-questions, only the last one's answer is the final answer."""
    return max((part.start() for part in SUB_QUESTION.finditer(text, start, end)), default=start)
