"""Translating the console's phrases, from `phrases.toml`, into English or Chinese."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

from fastapi import Request

LANGUAGES = ("en", "zh")
PHRASES: dict[str, list[str]] = tomllib.loads(
    (files(__package__) / "phrases.toml").read_text("utf-8")
)


@dataclass(frozen=True)
class Translator:
    language: str
    is_asked_for: bool = False

    def __call__(self, key: str, **values: object) -> str:
        return PHRASES[key][LANGUAGES.index(self.language)].format(**values)

    def term(self, key: str) -> str:
        """For the watch's own labels and reasons, some of which are free text."""
        return PHRASES[key][LANGUAGES.index(self.language)] if key in PHRASES else key

    def age(self, seconds: float) -> str:
        for unit, size in (("days ago", 86_400), ("hours ago", 3600), ("minutes ago", 60)):
            if seconds >= 2 * size:
                return self(unit, n=int(seconds // size))
        return self("seconds ago", n=max(0, round(seconds)))


def translator_for(request: Request) -> Translator:
    """A link's choice, then the last one made, then the browser's first language."""
    asked = request.query_params.get("language")
    wishes = (
        asked,
        request.cookies.get("language"),
        request.headers.get("accept-language", "")[:2],
    )
    return Translator(
        next((wish for wish in wishes if wish in LANGUAGES), "en"), asked in LANGUAGES
    )
