"""Removes API keys, passwords and email addresses from screen text before any other processing."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from screenasr.text.text_line import TextLine

_PASSWORD_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|passwort|kennwort|mot de passe|contraseña|senha|wachtwoord"
    r"|lösenord|hasło|пароль|密[码碼钥]|パスワード|비밀번호)"
)
_QUALIFIED_KEY_NAME = (
    r"(?:ap[il1]|access|private|secret|licen[sc]e|ssh|client|account|signing|encryption|wi-?f[il1]|wlan|wpa\d?"
    r"|wep|network|security|shared|master|product|activation|recovery|stream|deploy|auth|pass)[\s_.-]?key"
)
_SECRET_NAME = (
    rf"(?:{_PASSWORD_NAME}|{_QUALIFIED_KEY_NAME}|secret|token|credential|authorization|cookie|_key|requirepass"
    r"|(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z][a-z])))(?:pass|pwd|pw|psk|pin|otp|auth|creds)"
    r"|(?:access|recovery|backup|security|door)[\s_-]?code)"
)
# The remainder of an identifier (tokenValue, TOKEN_2, but not tokenizer), and a note such as "(admin)".
_NAME_SUFFIX = r"s?(?:[_.-][^\W_]{1,20}+|(?-i:[A-Z][a-z]{1,20}+)|\d{1,4}+|value){0,4}"
_QUALIFIER = r"(?:\s*+[(\[（][^()\[\]（）]{0,40}+[)\]）])?"
_NAME_PATTERN = re.compile(rf"{_SECRET_NAME}|key", re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(
    "|".join(
        (
            rf"{_SECRET_NAME}{_NAME_SUFFIX}{_QUALIFIER}(?:"
            r"[\"'`*\]]{0,2}\s*+(?:[:=：]|<-|\(\s*[\"'])"  # password: X, setPassword("X")
            r"|(?:[\"']\s*+,\s*+|\s++(?:string\s*=\s*)?)[\"']"  # define("PASSWORD", "X"), PASSWORD 'X'
            r"|[\"']\s.{0,60}\b(?:value|content)\s*="  # name="password" value="X"
            r"|\s(?:for|of)\s[^:]{1,30}:"  # Token for CI: X
            r")",
            rf"<\s?/?[\w:.-]{{0,40}}{_SECRET_NAME}{_NAME_SUFFIX}(?:\s[^<>]{{0,80}})?>",
            rf"--[\w-]{{0,20}}{_SECRET_NAME}\s",
            rf"(?:{_PASSWORD_NAME}|{_QUALIFIED_KEY_NAME}){_QUALIFIER}(?:\s++(?:is|for)\b|\s*+(?:->|[→–—|]|-\s))",
            r"\btoken\s+is\s+\S+$",
            # Configuration files with no operator: .netrc, redis.conf, a Dockerfile's ENV.
            rf"\b(?:machine|login|user(?:name)?)\s++\S++\s++{_PASSWORD_NAME}\s++\S",
            rf"(?:^\s*+(?-i:password|passwd)|\b(?:set|enable)\s{_SECRET_NAME}"
            rf"|requirepass|_{_SECRET_NAME}|[^\W_]_key)\s++\S++\s*$",
            # An unqualified key is a secret as a constant, or if its value is a string or a single word.
            r"(?-i:KEY)\s*+=|(?:(?<![a-z])key|(?-i:Key))[\"']?\s*+[:=]\s*+[\"']",
            r"(?<![a-z])(?<!primary )(?<!foreign )key\s*+[:=：]\s*+[^\s(){}]++\s*$",
        )
    ),
    re.IGNORECASE,
)
_CREDENTIAL_SYNTAX = re.compile(
    r"\bbearer\s+\S{8}|identified\s+by\b|\b(?:mysql\w*|sshpass|login)\b.{0,80}\s-p"
    r"|\s(?:-u|--user)\s*[\w.]+:\S|-{3,}\s*BEGIN",
    re.IGNORECASE,
)
_SECRET_LABEL = re.compile(
    rf"{_SECRET_NAME}(?:s?{_QUALIFIER}[\"']?\s*+[:=：*]?|{_NAME_SUFFIX}[\"']?\s*+(?:[:=]|>|</key>))$",
    re.IGNORECASE,
)
_VALUE_FIELD = re.compile(r"\s*(?:[\"']?value[\"']?\s*[:=]|<(?:string|value)>)", re.IGNORECASE)
_LABELLED_VALUE = re.compile(rf"{_SECRET_NAME}\s+\S*[\d!@#$%^&*]\S*", re.IGNORECASE)
_EMAIL_ADDRESS = re.compile(r"(?<!\S)\S+@\s?\S+|(?<!\S)\S+\s@\s?\S+\.\w\S*")
_URL_QUERY = re.compile(r"\?\S*=\S*")
_PREFIXED_API_KEY = re.compile(
    r"\b(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AKIA|ASIA|AIza|eyJ)[\w.+/=-]{12,}"
)
_LONG_TOKEN = re.compile(r"[\w+/=-]{12,}")
_CHARACTER_CLASS_TRANSITION = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")


@dataclass(frozen=True)
class RedactionConfig:
    """Heuristics for secrets that no pattern identifies.

    Attributes:
        max_label_words: A longer line that ends in a word such as "password" is prose, not a form label.
        max_value_distance: How far below its label a value can start, on each axis, in label heights.
        min_transitions: A random token has at least this many transitions between character classes.
        max_characters_per_transition: It also has at least one transition per this many characters.
        min_digits: A long token with this many digits is redacted whatever its transitions.
    """

    max_label_words: int = 4
    max_value_distance: float = 3
    min_transitions: int = 4
    max_characters_per_transition: float = 5
    min_digits: int = 10


def redact_secrets(lines: Sequence[TextLine], config: RedactionConfig = RedactionConfig()) -> list[TextLine]:
    # Few lines name a secret, and only those need the slower patterns.
    named_lines = [line for line in lines if _NAME_PATTERN.search(line.text)]
    labels = [
        line
        for line in named_lines
        if len(line.text.split()) <= config.max_label_words and _SECRET_LABEL.search(line.text)
    ]
    secret_lines = {line for line in named_lines if _SECRET_ASSIGNMENT.search(line.text)}
    secret_lines |= _find_label_values(lines, labels, config)
    return [
        line._replace(text=_redact_text(line.text, config))
        for line in lines
        if line not in secret_lines and not _CREDENTIAL_SYNTAX.search(line.text)
    ]


def _find_label_values(
    lines: Sequence[TextLine], labels: Sequence[TextLine], config: RedactionConfig
) -> set[TextLine]:
    """Compares each label with the lines of nearby rows only, so the cost is not quadratic in the rows."""
    by_top, by_center = sorted(lines, key=_get_top), sorted(lines, key=_get_center)
    values: set[TextLine] = set()
    for label in labels:
        top, bottom = float(label.box.top), float(label.box.bottom)
        max_top = top + config.max_value_distance * label.box.height
        beside = by_center[
            bisect_left(by_center, top, key=_get_center) : bisect_right(by_center, bottom, key=_get_center)
        ]
        below = by_top[bisect_right(by_top, top, key=_get_top) : bisect_left(by_top, max_top, key=_get_top)]
        values.update(line for line in (*beside, *below) if _is_label_value(line, label, config))
    return values


def _get_top(line: TextLine) -> float:
    return line.box.top


def _get_center(line: TextLine) -> float:
    return (line.box.top + line.box.bottom) / 2


def _is_label_value(line: TextLine, label: TextLine, config: RedactionConfig) -> bool:
    """In forms and tables, a value has its own bounding box, to the right of its label or below it."""
    box, height = line.box, label.box.height
    if line is label:
        return False
    if abs(box.top + box.bottom - label.box.top - label.box.bottom) < height:
        return box.left > label.box.left
    max_distance = config.max_value_distance * height
    is_below = 0 < box.top - label.box.top < max_distance and abs(box.left - label.box.left) < max_distance
    return is_below and (
        " " not in line.text.strip()
        or label.text.rstrip().endswith((":", "="))
        or bool(_VALUE_FIELD.match(line.text))
    )


def _redact_text(text: str, config: RedactionConfig) -> str:
    for pattern in (_LABELLED_VALUE, _EMAIL_ADDRESS, _URL_QUERY, _PREFIXED_API_KEY):
        text = pattern.sub(" | ", text)
    return _LONG_TOKEN.sub(lambda match: " | " if _is_random_token(match[0], config) else match[0], text)


def _is_random_token(token: str, config: RedactionConfig) -> bool:
    """Words and identifiers stay in one character class for several characters; random keys do not."""
    min_transitions = max(len(token) / config.max_characters_per_transition, config.min_transitions)
    return (
        len(_CHARACTER_CLASS_TRANSITION.findall(token)) >= min_transitions
        or sum(map(str.isdigit, token)) >= config.min_digits
    )
