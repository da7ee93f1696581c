"""Takes logins and the values of secret parameters out of names, errors, links and SQL.

Each pattern is possessive, bounded, or stops where its next match could start, so that time is linear in the text.
"""

import re

HIDDEN = "***"

# A password may hold any character, so one with a slash or a space is told from a port, or from prose, by its start.
_UNBROKEN = r"(?:(?!://)[^\s@])*+"
_USER_AND_PASSWORD = rf"""
    [^/?\#:\[\n]*+ : (?!\d++["'][,)\]}}]) (?: [^/?;\s]*@ | (?!\d*+[/?\#;,]) {_UNBROKEN} (?:://{_UNBROKEN})? @ )
  | [^/?\#:\[\s]*+ : (?!\d*+(?:[/?\#;,]|["')\]>.:]*+[\s,])) (?:(?!://)[^@\n])*+ @
"""
_ORACLE_USER = r"""[\w$\#\[\]]++/(?:"[^"\n]*+"|(?:(?!://|oracle:)[^\s@/])*+)@"""
_ORACLE_PASSWORD = r"""(?:"[^"\n]*+"|(?:(?!oracle:)\S){1,256})"""
_LOGIN = re.compile(
    rf"""
    (?P<url> :// ) (?: (?:{_USER_AND_PASSWORD}) (?:[^/?;\s]*@)? )++
  | (?P<web> https?:// ) [^/?\#\s"',;]*@
  | (?P<oracle> oracle(?:\+\w++)?:// ) (?:{_ORACLE_USER} (?:[^/?;\s]*@)? (?://)?)++
  | (?P<driver> oracle:(?:thin|oci8?): ) [^\s/@:]++ / {_ORACLE_PASSWORD} (?=@)
  | (?P<tool> \b(?:sqlplus|sqlldr|expdp|impdp|userid)["',=\ ]++(?:-\w++["',\ ]++){{0,8}}+ )
    [\w$\#]++ / {_ORACLE_PASSWORD} (?=@)
  | (?P<bare> (?<![^\s"'(=]) ) [\w$\#.-]++ (?: / [^\s/@"'(=]++ | : [^\s/:@"'(=]++ )
    (?=@(?://|\(DESCRIPTION|tcp\(|[\w.-]++(?<!sha256):\d++\b))
    """,
    re.IGNORECASE | re.VERBOSE,
)

# How the name of a setting ends if it is secret wherever it stands.
_SECRET = r"""(?:
    passw(?:or)?d | passphrase | pwd | secret | (?:secret|account|access|api|private)[._-]?key(?:[_-]?id)?
  | (?:access|api|auth|bearer|refresh|sas|security|session)[._-]?token
)"""
# These are also the names of columns and partitions, so they count only in a URL or a connection string.
_SECRET_IN_URL = rf"(?: [\w.-]*?(?:{_SECRET}|token|signature|credentials?) | sig | pass | auth | jwt )"
_QUOTED = r"""(?: '(?:[^'\\]|\\.|'')*+' | "(?:[^"\\]|\\.|"")*+" )"""
_NEXT_PARAMETER = r"[\w.-]++(?:\ \w++)?="
_BARE = rf"""(?: [^\s&;'"] | [&;](?!{_NEXT_PARAMETER}|[\s'"]|$) | ['"](?![\s,;:.)\]}}'"]|$) )*+"""
_VALUE = rf"(?: {_QUOTED} | \{{(?:[^}}\n]|\}}\}})*+\}}? )? {_BARE}"
_SETTING = re.compile(
    rf"""
    (?P<spaced> ;{_SECRET_IN_URL}= ) (?!['"{{]) [^;&=\n]*+ (?=;{_NEXT_PARAMETER})
  | (?P<parameter> (?:[?&;]|&amp;){_SECRET_IN_URL}= ) {_VALUE}
  | (?P<quoted> (?<![\w.-])[\w.-]*?{_SECRET} (?:["']?\ *+(?:=>?|:)\ *+) | \b(?:password|identified\ by)\ ++(?='[^\s,]) )
    {_QUOTED}
  | (?P<keyword> (?<![^\s'"(,;])[\w.-]*?{_SECRET}= ) (?![\s=?%:]|\w++\.\w*?{_SECRET}) {_VALUE}
  | (?P<header> authorization["']?[:=]\ *+["']?(?:bearer|basic|token)\ ++ ) [\w.~+/=-]++
    """,
    re.IGNORECASE | re.VERBOSE,
)
# `_SETTING` matches no text without one of these, and looking for them in lower case is many times quicker.
_HINT = re.compile(
    r"pass[wp=]|pwd|secret|(?:account|access|api|private).?key|token|sig(?:nature)?=|credential|auth(?:=|oriz)|jwt"
    r"|identified by"
)
_SECRET_NAME = re.compile(rf"(?:{_SECRET}|token|credentials?|authorization|jwt)\Z", re.IGNORECASE | re.VERBOSE)
_LONGEST_ENDING = 32


def is_secret_name(name: str) -> bool:
    """Whether a setting of this name has a secret for its value."""
    return _SECRET_NAME.search(name[-_LONGEST_ENDING:]) is not None


def without_secrets(text: str) -> str:
    """The text less its logins, and with `***` for each secret value. Clean a text before cutting it short."""
    if "@" in text:
        text = _LOGIN.sub(_lead, text)
    if ("=" in text or " " in text or ":" in text) and _HINT.search(text.lower()):
        text = _SETTING.sub(_hide_value, text)
    return text


def _lead(match: re.Match[str]) -> str:
    """What comes before the secret: the one group that each alternative has."""
    return match[match.lastindex or 0]


def _hide_value(match: re.Match[str]) -> str:
    # Quotes stay, so that SQL still reads as SQL.
    quote = match[0][-1] if match.lastgroup == "quoted" else ""
    return f"{_lead(match)}{quote}{HIDDEN}{quote}"
