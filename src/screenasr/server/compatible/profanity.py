"""Masks English profanity, for Deepgram's `profanity_filter`. The word list is model-written."""

import re

# Words that are often innocent, such as "Dick", "cock" and "ass", are left out.
_PROFANITY = re.compile(
    r"""\b(?:
        \w*fuck\w*
        | (?:bull|horse|dip|ape|bat)?shit(?:s|e|ty|tier|tiest|ted|ting|ter|heads?|holes?|show|loads?)?
        | cunts? | bitch(?:es|ed|ing|y)? | bastards? | (?:ass|arse)holes? | (?:dumb|jack)ass(?:es)? | arses?
        | dickheads? | cocksuck\w+ | twats? | wank(?:ers?|ing)? | bollocks | piss(?:ed|es|ing)? | sluts?
        | whores? | god-?damn(?:ed|it)? | damn(?:ed|it)? | dammit | nigg(?:er|a)s? | faggots? | kikes?
        | spics? | wetbacks?
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def mask_profanity(text: str) -> str:
    return _PROFANITY.sub("****", text)
