"""Writes the list of settings into doc/settings.md and man/pgtally.5, from `$PGTALLY --settings`.

Run it with `make reference`. With --check it changes nothing, and fails if either file is out of date.
"""
import os
import re
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
Setting = dict[str, str]
SHORT_FORMS = {"an integer from 0 to 2147483647": "integer", "1 or 0 (on or off)": "switch",
               "seconds, as a number with no unit": "seconds", "a list of names": "names"}


def read_settings() -> list[Setting]:
    listing = subprocess.check_output([os.environ["PGTALLY"], "--settings"], text=True)
    header, *rows = (line.split("\t") for line in listing.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def accepts(setting: Setting) -> str:
    return SHORT_FORMS.get(setting["accepts"], setting["accepts"].removeprefix("an integer from "))


def notes(setting: Setting) -> str:
    return "; ".join(note for applies, note in [
        (setting["changed by"] == "restart", "restart"),
        (bool(setting["also per"]), "per " + setting["also per"]),
        (setting["in PgBouncer"] == "no", "new")] if applies)


def as_markdown(settings: list[Setting]) -> list[str]:
    lines = ["", "| Setting | Default | Value | Meaning | Notes |", "|---|---|---|---|---|"]
    for setting in settings:
        default = f"`{setting['default']}`" if setting["default"] else ""
        lines.append(f"| `{setting['name']}` | {default} | {accepts(setting)} | {setting['meaning']} | "
                     f"{notes(setting)} |")
    return lines


def roff(text: str) -> str:
    return re.sub("`(.*?)`", r"\\fB\1\\fR", text.replace("-", r"\-"))


def as_manual(settings: list[Setting]) -> list[str]:
    lines = []
    for setting in settings:
        default = f"`{setting['default']}`" if setting["default"] else "empty"
        lines += [".TP", roff(f"`{setting['name']}`" + (f" ({notes(setting)})" if notes(setting) else "")),
                  roff(setting["meaning"]), roff(f"Value: {accepts(setting)}."), roff(f"Default: {default}.")]
    return lines


def main() -> int:
    settings = read_settings()
    stale = []
    for name, lines in (("doc/settings.md", as_markdown(settings)), ("man/pgtally.5", as_manual(settings))):
        old = (TOP / name).read_text()
        head, marker, _ = re.split(r"(?m)(^.*The rest is generated.*\n)", old)
        new = head + marker + "\n".join(lines) + "\n"
        if "--check" not in sys.argv:
            (TOP / name).write_text(new)
        elif new != old:
            stale.append(name)
            print(f"{name} is out of date: run make reference", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
