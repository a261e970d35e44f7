"""Verdicts in plain text. Approval counts only in a few clear forms, and rejection in many."""

import re

Verdicts = set[bool | None]
"""What a text says. None stands for a hedge, and more than one member for a contradiction."""

_YES = r"yes|true|correct|right|pass(?:ed)?|match|1(?:\.0+)?"
_REJECTED = r"wrong|incorrect|not correct|inaccurate|fail(?:ed)?|reject(?:ed)?|no match|mismatch"
_NO = rf"no|false|{_REJECTED}|0(?:\.0+)?"
_PLAIN = re.compile(rf"(?P<yes>{_YES})|{_NO}", re.I)
# A plain value that ends its clause, unlike the "no" of "no doubt" or the "1" of "1/5".
_CLAUSE_END = r"(?= *(?:$|[.,;:!(|}](?!\d)|[-\u2013\u2014] |\u2014|(?:because|since|as)\b))"
_LEADING = re.compile(rf"\s*({_YES}|{_NO}){_CLAUSE_END}", re.I | re.M)
_OPENING = re.compile(rf"(?:yes|no|true|false){_CLAUSE_END}", re.I | re.M)

_MARKUP = re.compile(r"```\w*|</\w+>|[*`#\"\u201c\u201d\[\]\u2705]|(?<!\w)'|'(?!\w)")
_CHOICES = re.compile(
    r"\(?\b(?:correct|yes|true) *(?:or|/) *(?:wrong|incorrect|no|false)\b\)?", re.I
)
_LABEL_FIELD = re.compile(r"\b(?:label|verdict|grade|judge?ment)\s*(?:[:=]|\bis\b)[\s:]*(.*)", re.I)
_LOOSE_FIELD = re.compile(
    r"^[\W\d]*(?:final )?(?:result|decision|evaluation|assessment|conclusion|correctness|score"
    r"|match(?:es)?|overall)\s*[:=]\s*(.*)",
    re.I | re.M,
)
# "Correct" as the name of a field, or as a question that the text goes on to answer.
_CORRECT_FIELD = re.compile(
    r"(?P<before>[^\n.,;:]{0,40}?)(?<![a-z])(?:is)?(?:(?P<inverted>incorrect|wrong)|correct)"
    r"(?:[\s:=?|>(\u2013\u2014\u2192-]|\bis\b)+"
    rf"(?P<value>yes|true|1|no|false|0)(?:\.0+)?{_CLAUSE_END}",
    re.I | re.M,
)
_WHOLE_ANSWER = re.compile(
    r"[\W\d]*(?:is )?(?:(?:the )?(?:generated |given )?(?:answer|response) |it |this )?(?:is )?",
    re.I,
)

_NEGATION = (
    r"(?P<negation>(?:\bnot|n['\u2019]t|\bnever|\bcannot|\bneither|\bnor|\bnon|\bhardly"
    r"|\bnothing|\bfar from|\bless than|\banything but|\bno longer|\bfails? to be)"
    r"(?:[^\w.,;:!?]+\w+){0,4}?[^\w.,;:!?]+)?"
)
_HEDGES = (
    r"part(?:ial)?ly|partial|half|almost|nearly|mostly|somewhat|semi|whether|if|unless|might|maybe"
    r"|perhaps|possibly|may be|could be|unsure|unclear|doubt"
)
_MENTION = re.compile(
    rf"(?P<hedge>\b(?:{_HEDGES})\b[^.,;:\n]{{0,40}}?)?{_NEGATION}"
    r"(?<![a-z])(?P<word>incorrect|correct|wrong)\b",
    re.I,
)
_RESERVATION = re.compile(rf"\b(?:{_HEDGES}|but|however|except|only|(?:al)?though|yet)\b", re.I)
_DENIAL = re.compile(r"\b(?:no|not|false|fails?|differs?|miss(?:es|ing))\b|n['\u2019]t\b", re.I)
_ENDS_CLAUSE = re.compile(
    r" *(?:$|[.,;!()]|[-\u2013\u2014] |\u2014|(?:because|since|as|and)\b)", re.M
)
_CONDITIONAL = re.compile(
    r"\b(?:(?:to|would|could) (?:be|have been|count)(?: \w+){0,2}|than|instead of|of being) $", re.I
)
_ABOUT_THE_ANSWER = re.compile(
    r"(?:(?:\A|[.!:\n])\W*|\b(?:(?<!gold )(?<!expected )(?<!reference )(?:answer|response)|it|this"
    r"|that)(?: is|['\u2019]s)(?: (?:therefore|thus|indeed|fully|factually|considered))? )$",
    re.I,
)
_CLAUSE_START = re.compile(
    r"[,;(\u2013\u2014\u2192]|- |[-=]>|(?<!is )\b(?:so|and|but|therefore|thus|hence|making)\b", re.I
)
# What may lead up to a CORRECT that is the verdict: "I would label it", but not "none of it is".
_LEAD_IN = re.compile(
    r"(?:[\W\d]|\b(?:the|my|a|generated|given|predicted|model|answer|response|prediction|it|this"
    r"|that|which|i|we|is|s|was|be|should|can|must|will|would|as|also|still|indeed|clearly|fully"
    r"|factually|essentially|final|overall|yes|in|result|conclusion|decision|output|verdict"
    r"|therefore|thus|hence|conclude|think|believe|find|means|based|on|analysis|above|reasoning"
    r"|comparison|semantically|substantially|entirely|completely"
    r"|evaluation|assessment|correctness|judge?ment|classification|classify|classified|rating"
    r"|(?:consider|count|mark|labell?|deem)(?:s|ed|ing)?|(?:grade|judge|rate|make)[sd]?)\b)*"
    r"|\W*the (?:generated |given )?(?:answer|response)\b.* is\W*",
    re.I,
)
_ABOUT_THE_GOLD = re.compile(
    r"\W*the (?:gold|expected|reference)(?: answer)?\b(?:(?!answer|response).)*"
    r"\b(?:which|that) is $",
    re.I,
)
_SUBJECT = r"\b(?:(?<!gold )(?<!expected )(?<!reference )(?:answer|response|prediction)|it|this)"
_CALLED_WRONG = re.compile(
    rf"{_SUBJECT}(?:(?: is| was|['\u2019]s)(?: (?:\w+ly|therefore|thus|still|just|all|also))*"
    r" (?:wrong|incorrect|inaccurate|false|not (?:correct|right|accurate))"
    rf"| isn['\u2019]t (?:correct|right|accurate)){_CLAUSE_END}"
    rf"|\b(?:give it(?: a)?|(?:my|the) score is) 0{_CLAUSE_END}"
    rf"|\b(?:result|decision|conclusion|overall|verdict)\s*[:=]\s*(?:{_NO}){_CLAUSE_END}"
    r"|\b(?:wrong|incorrect|differ|contradict\w*|mismatch)\b[\w ]{0,30}[?:]\s*(?:yes|true)\b"
    r"|(?:[\u274c\u2717\u2718] *|~~|\bin-)correct|\bcorrect[ ,(]+(?:no|not)\W*\Z"
    r"|(?:\bso,? no|[.\n] *reject(?:ed)?)\W*\Z",
    re.I | re.M,
)
_CALLED_DIFFERENT = re.compile(
    rf"{_SUBJECT} (?:does(?: not|n['\u2019]t) (?:match|agree with)|differs from|contradicts"
    r"|is not (?:equivalent to|the same as))"
    rf"(?: it| the (?:gold|expected|reference|correct|ground truth)(?: answer)?)?{_CLAUSE_END}",
    re.I | re.M,
)
_CONCESSION = re.compile(r"\b(?:but|however|(?:al)?though|yet|while)\b", re.I)
_SUPPOSITION = re.compile(
    r"\b(?:if|whether|unless|not (?:mean|say|think)(?: that)?) (?:\w+ ){0,2}$", re.I
)


def plain_value(text: str) -> bool | None:
    """For a text that is just one of the usual words or numbers."""
    match = _PLAIN.fullmatch(_clean(text).strip(" \n.!"))
    return bool(match["yes"]) if match else None


def value(text: str) -> Verdicts:
    """The value of a field that holds a verdict, which may go on to give its reason."""
    text = _clean(text)
    if fields := _correct_fields(text):
        return fields
    if leading := _LEADING.match(text):
        approves = plain_value(leading[1])
        rest = re.split(r"[.\n]", text[leading.end() :], maxsplit=1)[0]
        doubted = approves and (_RESERVATION.search(rest) or plain_value(rest[1:]) is False)
        return {None if doubted else approves} | _shouted(rest)
    return (_mentions(text) - {True}) or {None}


def is_rejection(text: str) -> bool:
    """For a label such as "WRONG" or "Rejected: the dates differ", whatever its field is called."""
    return bool(re.match(rf"\s*(?:{_REJECTED})(?: found)?{_CLAUSE_END}", _clean(text), re.I | re.M))


def disputes(text: str) -> bool:
    """Whether it speaks against the answer as a whole, so that no approval beside it can stand."""
    text = _clean(text)
    return any(
        not _SUPPOSITION.search(text[: match.start()][-60:])
        for match in _CALLED_WRONG.finditer(text)
    ) or any(
        _CALLED_DIFFERENT.search(sentence) and not _CONCESSION.search(sentence)
        for sentence in re.split(r"[.\n]", text)
    )


def stated(text: str) -> Verdicts:
    """What the text gives in fields or in capitals, and not in passing."""
    text = _clean(text)
    return _fields(text) or _shouted(text)


def read(text: str) -> Verdicts:
    text = _clean(text).strip()
    lines = text.splitlines() or [""]
    alone = {plain_value(lines[0]), plain_value(lines[-1])} - {None}
    if fields := _fields(text):
        return fields | (alone & {False})
    text = _CORRECT_FIELD.sub(r"\g<before>", text)
    opening = value(text) if _OPENING.match(text) else set()
    # Capitals mark the label, so "a wrong spelling, but CORRECT" is no contradiction.
    return alone | opening | (_shouted(text) or _mentions(text))


def _clean(text: str) -> str:
    text = re.sub(r"<(\w+)>", r"\1: ", text).replace("_", " ").replace("\r", "")
    return _CHOICES.sub("", _MARKUP.sub("", text))


def _fields(text: str) -> Verdicts:
    labels = [value(rest) for rest in _LABEL_FIELD.findall(text) if _is_verdict(rest)]
    loose = {plain_value(rest) for rest in _LOOSE_FIELD.findall(text)} - {None}
    return _correct_fields(text).union(loose, *labels)


def _is_verdict(text: str) -> bool:
    """Not so for "the label is on the jar"."""
    return bool(_LEADING.match(text) or _MENTION.search(text))


def _correct_fields(text: str) -> Verdicts:
    verdicts: Verdicts = set()
    for field in _CORRECT_FIELD.finditer(text):
        affirmed = plain_value(field["value"])
        if field["inverted"]:
            verdicts |= {False} if affirmed else set()
        # "Year correct: yes" approves of one part only.
        elif not affirmed or _WHOLE_ANSWER.fullmatch(field["before"]):
            verdicts.add(affirmed)
    return verdicts


def _shouted(text: str) -> Verdicts:
    return _mentions(text, capitals=True)


def _mentions(text: str, *, capitals: bool = False) -> Verdicts:
    verdicts: Verdicts = set()
    for match in _MENTION.finditer(text):
        if capitals and not match["word"].isupper():
            continue
        approves = match["word"].lower() == "correct"
        wonders = re.search(r"\b(?:whether|if)\b", match["negation"] or "", re.I)
        if match["hedge"] or wonders or text.startswith("?", match.end()):
            verdicts.add(None)
        elif match["negation"]:
            verdicts.add(False if approves else None)  # "Not wrong" stops short of correct.
        elif not approves or _is_approval(
            text[: match.start()], match["word"], text[match.end() :]
        ):
            verdicts.add(approves)
    return verdicts


def _is_approval(before: str, word: str, after: str) -> bool:
    """Not so for "the correct answer is Oslo", "Correct: Oslo" or "the year is correct"."""
    sentence = re.split(r"[.\n]", after, maxsplit=1)[0]
    if _CONDITIONAL.search(before[-60:]) or _RESERVATION.search(sentence):
        return False
    if word.isupper() and sentence.startswith(":"):  # The label, and then a sentence of reasons.
        return not before.strip() and len(sentence.split()) > 4 and not _DENIAL.search(sentence)
    if not _ENDS_CLAUSE.match(after):
        return False
    lead = re.split(r"[.!?\n]", before[-300:])[-1]
    if _ABOUT_THE_GOLD.match(lead) or not _leads_to_a_verdict(lead):
        return False
    return word.isupper() or bool(
        _ABOUT_THE_ANSWER.search(before[-80:]) and not _RESERVATION.search(after)
    )


def _leads_to_a_verdict(lead: str) -> bool:
    clause = _CLAUSE_START.split(lead)[-1]
    head, _, rest = clause.rpartition(":")
    # "Both name the same day: CORRECT" gives a reason, and "Year: CORRECT" judges a part.
    if (len(head.split()) > 2 and not _DENIAL.search(head)) or re.search(r"\w", rest):
        clause = rest
    return bool(_LEAD_IN.fullmatch(clause)) and not _DENIAL.search(clause)
