"""Seeded regular expressions in PostgreSQL's flavour, some of them invalid, and names to try them on.

    pattern, name = random_pattern(rng), random_name(rng)
"""
ATOMS = ["a", "a", "b", "b", "A", "1", "_", "-", ".", ".", "é", " ", r"\d", r"\w", r"\s", r"\D", r"\W", r"\S", r"\.",
         r"\x61", r"\141", r"\u0062", r"\u0100", r"\b", r"\B", r"\n", r"\cJ", "{", "}", "]", r"\1", r"\2", "[ab]",
         "[^a]", "[a-b1]", "[^A-Z]", "[]a]", "[^]-]", r"[\d_]", r"[^\W]", "[[:alpha:]]", "[[:upper:]]", "[^[:lower:]]",
         "[[:punct:][:space:]]", "[[:cntrl:]]", "[[:word:]]", "[[.-.]-b]", "[[=a=]]", "[--1]", r"[\x80-\xff]"]
CONSTRAINTS = ["^", "$", r"\A", r"\Z", r"\m", r"\M", r"\y", r"\Y", "[[:<:]]", "[[:>:]]", "(?#note)"]
MISTAKES = ["(", ")", "[", "*", r"\z", r"\p", "a{2,1}", "a{256}", "a{1", "[b-a]", "[a-b-c]", r"[\d-a]", "[[:no:]]",
            "(?i)", "(?P<n>a)", "a++", r"[\1]", r"\x", r"\u12", "\\"]
QUANTIFIERS = ["*", "*", "+", "+", "?", "{2}", "{1,2}", "{0,}", "{0}", "{1}", "{1,1}", "{,2}", "{ 1 , 2 }"]
OPTIONS = ["(?i)", "(?i)", "(?x)", "(?n)", "(?p)", "(?w)", "(?ic)", "(?q)", "(?iq)", "***:", "***=", "***:(?i)"]
OPENINGS = ["(", "(", "(", "(", "(?:", "(?:", "(?=", "(?!", "(?<=", "(?<!"]


def _piece(rng, depth):
    kind = rng.random()
    if kind < 0.01:
        return rng.choice(MISTAKES)
    if kind < 0.12:
        return rng.choice(CONSTRAINTS)
    if kind < 0.42 and depth < 3:
        opening = rng.choice(OPENINGS)
        piece = opening + _branches(rng, depth + 1) + ")"
        if opening not in ("(", "(?:") or rng.random() < 0.5:
            return piece
    else:
        piece = rng.choice(ATOMS[:rng.choice([10, len(ATOMS)])])
    return piece + (rng.choice(QUANTIFIERS) + "?" * (rng.random() < 0.25) if rng.random() < 0.55 else "")


def _branches(rng, depth):
    return "|".join("".join(_piece(rng, depth) for _ in range(rng.randint(not depth, 3)))
                    for _ in range(rng.choice([1, 1, 1, 1, 2])))


def random_pattern(rng):
    return (rng.choice(OPTIONS) if rng.random() < 0.25 else "") + rng.choice(["{}", "{}", "^{}$"]).format(
        _branches(rng, 0))


def random_name(rng):
    return "".join(rng.choices("aaaabbbAB1_-. é\n", k=rng.randint(1, 6)))
