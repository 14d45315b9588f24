"""The names that every provider accepts, and how a name from outside becomes one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from zlib import crc32

NAME_PATTERN = "[A-Za-z_][A-Za-z0-9_-]{0,63}"
is_name = re.compile(NAME_PATTERN).fullmatch
is_parameter_name = re.compile("[A-Za-z0-9_.-]{1,64}").fullmatch


def fit_names(names: Sequence[str]) -> list[str]:
    """Make names fit the pattern, and differ. The order of the names does not change what each one gets."""
    plain = [re.sub(r"[^\w-]|^(?=[\d-])|^$", "_", name, flags=re.ASCII) for name in names]
    uses = Counter(plain)
    given: set[str] = set()
    fitted = list(plain)
    valid_first = sorted(range(len(names)), key=lambda index: (not is_name(names[index]), names[index]))
    for index in valid_first:
        name, stem = names[index], plain[index]
        keeps_stem = is_name(stem) and name.isascii() and (stem == name or uses[stem] == 1)
        if not keeps_stem or stem in given:
            number = crc32(ascii(name).encode())
            while (suffixed := f"{stem[:55]}_{number % 2**32:08x}") in given or suffixed in uses:
                number += 1
            fitted[index] = suffixed
        given.add(fitted[index])
    return fitted


def parameter_aliases(names: Iterable[str]) -> dict[str, str]:
    """Give an alias for each parameter's name that a provider rejects. No alias is among the names."""
    taken = set(names)
    stems = {name: _parameter_stem(name) for name in sorted(taken) if not is_parameter_name(name)}
    uses = Counter(stems.values())
    aliases = {}
    for name, stem in stems.items():
        alias, number = stem, 0
        while alias in taken or (alias == stem and uses[stem] > 1):
            number += 1
            alias = f"{stem}_{number}"
        taken.add(alias)
        aliases[name] = alias
    return aliases


def _parameter_stem(name: str) -> str:
    letters = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return "_".join(re.findall("[A-Za-z0-9_.-]+", letters))[:56] or "parameter"
