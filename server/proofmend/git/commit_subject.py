"""Makes a commit's subject of the sentence in a summary that describes the change."""

import re

WIDTH = 72
_VERBS = """add adjust allow apply avoid bump cache call catch change check clamp close compare convert copy correct
create default delete deprecate disable document drop enable ensure escape export expose extend extract fix follow guard
handle ignore implement import improve include initialise initialize inline introduce keep limit load log make mend
merge move normalise normalize parse pass pin prevent raise read refactor register reject remove rename reorder replace
reset restore return revert rewrite round save set show simplify skip sort split stop store strip support swap switch
treat update upgrade use validate wrap write"""
_IRREGULAR = {"caught": "catch", "kept": "keep", "made": "make", "rewrote": "rewrite", "wrote": "write"}
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!;]\s+|\n\s*\n|\n(?=\s*(?:[-*]|\d+\.)\s)|:\s*\n")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)|^#+ .*?$", re.DOTALL | re.MULTILINE)
_LEAD_IN = re.compile(r"(?i)^(?:[-*]\s+)?(?:(?:I|we)(?:'ve| have)? |(?:this|the) (?:change|patch|fix) |this )?")
_CLAUSE_END = re.compile(r", |: | \(| [-\u2013\u2014] | (?:so|which|because|instead|and|that|when|with) ")
_NO_OBJECT = re.compile(r"(?:it|them|this|that)?$|(?:\w+ )?(?:is|are|was|were|had) ")
"""After the first word of "Fixed it", which says nothing, and of "Imports were missing", where that is a noun."""
_SHORTEST_CLAUSE = 20


def _forms_of(verb: str) -> list[str]:
    endings = ("", "s", "es", "d", "ed", f"{verb[-1]}ed")
    return [*(verb + ending for ending in endings), f"{verb[:-1]}ies", f"{verb[:-1]}ied"]


_IMPERATIVES = {form: verb for verb in _VERBS.split() for form in _forms_of(verb)} | _IRREGULAR


def split_sentences(summary: str) -> list[str]:
    """Return the summary's sentences, each on one line and without Markdown's marks."""
    prose = _CODE_BLOCK.sub("\n\n", summary).replace("`", "")
    prose = re.sub(r"(?<!\S)\*\*(\w[^*\n]*)\*\*", r"\1", prose)
    return [words for part in _SENTENCE_END.split(prose) if (words := " ".join(part.split()).rstrip(".:"))]


def find_change(summary: str) -> str | None:
    """Return the sentence that says what was changed, if there is one. A summary often begins with the cause."""
    sentences = split_sentences(summary)
    for sentence in sentences:
        first, _, rest = _LEAD_IN.sub("", sentence).partition(" ")
        if (verb := _IMPERATIVES.get(first.lower())) and not _NO_OBJECT.match(rest):
            return f"{verb.capitalize()} {rest}"
    return next((each for each in sentences if " now " in each and not re.match(r"(?i)(it|they)\b", each)), None)


def fit_subject(words: str) -> str:
    """Shorten the words to one line: at the end of a clause if possible, or else between two words."""
    words = " ".join(words.split()).rstrip(".:")
    if len(words) <= WIDTH:
        return words
    ends = [match.start() for match in _CLAUSE_END.finditer(words) if _SHORTEST_CLAUSE <= match.start() <= WIDTH]
    if whole := [end for end in ends if words.count("(", 0, end) == words.count(")", 0, end)]:
        return words[: whole[-1]].rstrip(",")
    start = words[: WIDTH - 2]
    return f"{start.rpartition(' ')[0] or start[:-1]}..."
