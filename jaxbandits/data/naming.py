"""What a column's name says about it."""

import re

_ID = re.compile(r"id \w+|(.* )?(id|uid|uuid|guid|sku|zip|zipcode|postcode|code|(user|item)id)")


def words(name: str) -> str:
    """Return a name as lower-case words, so that `itemID` and `Item_id` are both "item id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def is_id(name: str) -> bool:
    """Whether a column of this name holds identifiers, even if they are written as numbers."""
    return bool(_ID.fullmatch(words(name)))
