"""Take out of a text what should not reach a public issue thread."""

import os
import re

MASK = "***"

_TOKENS = (
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{20,}",
    r"hf_[A-Za-z0-9]{30,}",
    r"pypi-Ag[\w-]{20,}",
    r"npm_[A-Za-z0-9]{30,}",
    r"nvapi-[\w-]{20,}",
    r"dckr_pat_[\w-]{20,}",
    r"sk-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
)
_SECRET_NAME = r"(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)"
_SECRET_PARAMETER = r"(?:token|key|secret|password|signature|sig|credential|auth)"

_HARMLESS = re.compile(r"[0-9a-f.]*")  # versions and keys, of which a report may hold thousands

# Each pattern starts at a fixed text or at the edge of a word, so a huge line costs linear time.
_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w+/=\s\\:,]|-(?!-))*(?:-----END [A-Z ]+-----)?", MASK),
        (r"(?<!ssh)://[^\s/?#'\"<>]+@", f"://{MASK}@"),
        (r"(ssh://[^\s/:@]+):[^\s/]+@", rf"\1:{MASK}@"),
        (rf"(?<![\w-])(?:{'|'.join(_TOKENS)})", MASK),
        (r"(?i)(authorization['\"]?[:=] ?['\"]?(?:bearer|basic|token) )[\w.~+/=-]+", rf"\1{MASK}"),
        (r"\b(Bearer )[\w.~+/=-]{20,}", rf"\1{MASK}"),
        (rf"(?i)([?&](?:[a-z_-]{{0,30}}[_-]|api)?{_SECRET_PARAMETER}=)[^\s&'\"<>)]+", rf"\1{MASK}"),
        (
            rf"(?!TOKEN=\d{{1,9}}(?![^\s'\"]))({_SECRET_NAME}(?:=|['\"]: (?=['\"]))['\"]?)[^\s'\"]{{4,}}",
            rf"\1{MASK}",
        ),
        (r"(?i)((?:--|\b)(?:password|passwd)=)[^\s'\"&,)]{4,}", rf"\1{MASK}"),
        (r"(?i)\b[a-z]:[\\/]{1,2}Users[\\/]{1,2}(?:[\w.~-]+(?: [\w.-]+){1,2}(?=[\\/])|[\w.~-]+)", "~"),
        (r"(?<![\w.~-])(?:/mnt/[a-z])?/(?:(?:home|Users)/[\w.@-]+|root(?=/))", "~"),
    )
)


def scrub(text: str) -> str:
    """The text without home folders, credentials in URLs and headers, and well-known kinds of token."""
    if _HARMLESS.fullmatch(text):
        return text
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return _without_own_home(text)


def _without_own_home(text: str) -> str:
    """Clusters keep home folders in places that no pattern foresees."""
    home = os.environ.get("HOME", "").rstrip("/")
    names_a_person = home.count("/") > 1
    if not names_a_person or home not in text:
        return text
    return re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w-])", "~", text)
